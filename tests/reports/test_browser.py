"""An order audit's page in real headless Chromium. Every test also fails on a console error or a request."""

from playwright.sync_api import expect

from tests.reports import samples


def shown_tasks(page):
    return page.locator(".matrix tbody tr:visible th button")


def test_the_first_screen_says_what_to_publish_each_leak_and_what_to_do(visit):
    page = visit(samples.contaminated(), viewport={"width": 1280, "height": 800})
    leaks = ("binds-8000 fails only", "needs-package passes only", "Have the reset remove port:tcp:8000")
    for answer in (
        "contaminated",
        "You can publish",
        "solutions score only 66.7%",
        "33.3",
        *leaks,
        "this host",
    ):
        expect(page.locator("#summary").get_by_text(answer)).to_be_in_viewport(ratio=1)
    cause, figure = (page.locator(part).first.bounding_box() for part in (".fixes li", ".figures dt"))
    assert cause["x"] == figure["x"]


def test_an_interrupted_run_never_reads_as_trusted(visit):
    page = visit(samples.clean().model_copy(update={"complete": False}))
    expect(page.locator(".incomplete")).to_be_in_viewport()
    expect(page.locator(".headline")).to_have_text("Not yet known: clean so far")


def test_the_graph_focuses_by_click_and_by_keyboard(visit):
    page = visit(samples.contaminated())
    lit, evidence = page.locator(".box:not(.dimmed) .name"), page.locator(".evidence p:visible")
    page.get_by_role("button", name="carrier tcp:8000").click()
    expect(lit).to_have_text(["installs-and-serves", "tcp:8000", "binds-8000"])
    expect(evidence).to_contain_text("after the other task 0 of 6, alone 6 of 6")
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(lit).to_have_text(["installs-and-serves", "pip:greeter", "needs-package"])
    page.keyboard.press("Escape")
    expect(lit).to_have_count(5)
    expect(evidence).to_have_count(0)


def test_a_folded_target_leads_to_its_folded_finding(visit):
    page = visit(samples.large(120, separate_leaks=0))
    page.get_by_role("button", name="and 94 more targets").click()
    expect(page.locator(".evidence p:visible")).to_have_count(94)
    page.locator(".evidence").get_by_role("link", name="F77").click()
    expect(page.locator("#finding-F77").get_by_text("audit replay")).to_be_in_viewport()


def test_a_finding_opens_its_targets_attempts(visit):
    page = visit(samples.contaminated())
    page.locator("#finding-F1").get_by_role("button", name="Open these attempts").click()
    attempts = page.get_by_role("dialog", name="binds-8000").locator("h3")
    expect(attempts).to_have_count(5)
    expect(attempts.first).to_have_text("✕ fail · Reused machine, in order · trial 0")


def test_the_matrix_searches_filters_and_pages(visit):
    page = visit(samples.large(120, separate_leaks=2, victims=3))
    expect(shown_tasks(page)).to_have_count(20)
    page.locator("#matrix").get_by_role("button", name="Show more").click()
    expect(shown_tasks(page)).to_have_count(120)
    page.get_by_label("Filter tasks").select_option("infra")
    expect(shown_tasks(page)).to_have_count(5)
    page.get_by_label("Search tasks", exact=True).fill("0062 MODULE_3")
    expect(shown_tasks(page)).to_have_text(["tests/test_module_3.py::test_case_0062"])
    page.get_by_label("Filter tasks").select_option("flaky")
    expect(page.locator("#matrix").get_by_role("status")).to_have_text("No task matches")


def test_a_cell_opens_its_attempts(visit):
    report = samples.contaminated()
    killed = next(a for a in report.attempts if (a.task, a.arm) == ("trains-model", "reused-reversed"))
    report.attempts.append(killed.model_copy(update={"trial": 1, "outcome": "pass", "reward": 1}))
    page = visit(report)
    cell = page.get_by_role("row", name="trains-model").get_by_role("button", name="1 of 2")
    cell.press("Enter")
    dialog = page.get_by_role("dialog", name="trains-model")
    expect(dialog.locator("h3")).to_have_text(
        [
            "! infra failure · Reused machine, reversed · trial 0",
            "✓ pass · Reused machine, reversed · trial 1",
        ]
    )
    for fact in ("Out of memory", "memory.events counted 1 kill", "48.0 MiB", "file:/workspace/model.bin"):
        expect(dialog.locator(".attempt").first).to_contain_text(fact)
    page.keyboard.press("Escape")
    expect(cell).to_be_focused()


def test_noise_is_folded_unless_it_carries_a_finding(visit):
    report = samples.contaminated()
    report.leftovers[0].noise = True
    leftovers = visit(report).locator("#leftovers")
    expect(leftovers.get_by_text("port:tcp:8000")).to_be_visible()
    expect(leftovers.get_by_text("server.log")).to_be_hidden()
    leftovers.get_by_text("Logs and caches: 1 leftover").click()
    expect(leftovers.get_by_text("server.log")).to_be_visible()
    leftovers.get_by_role("searchbox").fill("model.bin")
    expect(leftovers.locator(".entry:visible > summary code")).to_have_text(["trains-model"])


def test_a_timeline_says_who_left_met_and_removed_a_leftover(visit):
    lane = visit(samples.contaminated()).locator("#timelines .lane", has_text="tcp:8000")
    lane.get_by_text("Left by installs-and-serves, removed by cleans-up").click()
    expect(lane.locator(".fold code")).to_have_text(["needs-package", "binds-8000", "cleans-up"])


def test_the_replay_command_is_copied(visit):
    page = visit(samples.contaminated(), permissions=["clipboard-read", "clipboard-write"])
    page.locator("#finding-F2").get_by_role("button", name="Copy").click()
    expect(page.get_by_text("Copied")).to_be_visible()
    assert page.evaluate("navigator.clipboard.readText()") == "audit replay audit-runs/example F2"


def test_markup_in_task_ids_file_names_and_output_stays_text(visit):
    page, shown = visit(samples.hostile()), samples.HOSTILE_SHOWN
    expect(page.locator("h1")).to_have_text(shown)
    expect(page.locator(".box.target title")).to_have_text(f"target{shown}")
    for section in ("#findings", "#leftovers", "#timelines"):
        expect(page.locator(section)).to_contain_text(f"file:/tmp/{shown}")
    page.locator(".matrix td button").first.click()
    expect(page.locator("dialog h2")).to_have_text(f"source{shown}")
    assert page.locator("dialog pre").text_content() == "first line\n" + shown.removesuffix("\\n") + "\n"
    expect(page.locator("img")).to_have_count(0)
    assert not {"\x1b", "\u202e"} & set(page.content())


def test_the_policy_refuses_styles_and_scripts_that_are_not_ours(visit, complaints, tmp_path):
    page, path = visit(samples.clean()), tmp_path / "report.html"
    foreign = "<style>h1 { display: none }</style><script>document.querySelector('h1').remove()</script>"
    path.write_text(path.read_text("utf-8").replace("</main>", f"{foreign}</main>"), "utf-8")
    page.reload()
    expect(page.locator("h1")).to_be_visible()
    assert ["Content Security Policy" in complaint for complaint in complaints] == [True, True]
    complaints.clear()


def test_findings_read_without_javascript_and_in_print(visit):
    page = visit(samples.large(30, separate_leaks=2, victims=5), java_script_enabled=False)
    expect(page.locator("#finding-F1")).to_contain_text("after the other task 0 of 6")
    expect(page.locator("#findings button:not(.link):visible")).to_have_count(0)
    expect(shown_tasks(page)).to_have_count(30)
    page.locator("#finding-F2 > summary").click()
    expect(page.locator("#finding-F2").get_by_text("audit replay")).to_be_visible()
    folded = [page.locator(".more-findings"), page.locator("#finding-F7")]
    heights_on_screen = [part.bounding_box()["height"] for part in folded]
    page.emulate_media(media="print")
    assert all(
        part.bounding_box()["height"] > height + 100
        for part, height in zip(folded, heights_on_screen, strict=True)
    )


def test_print_holds_every_row_and_fold_whatever_the_filter(visit):
    page = visit(samples.large(60, separate_leaks=2, victims=5))
    page.get_by_label("Search tasks", exact=True).fill("0042")
    open_on_screen = page.locator("details[open]").count()
    page.emulate_media(media="print")
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    expect(shown_tasks(page)).to_have_count(60)
    expect(page.locator("details:not([open]), details:not(:has(> :nth-child(2)))")).to_have_count(0)
    page.evaluate("dispatchEvent(new Event('afterprint'))")
    expect(page.locator("details[open]")).to_have_count(open_on_screen)


def test_back_closes_a_dialog_and_closing_it_leaves_no_step_behind(visit):
    page = visit(samples.contaminated())
    page.locator("nav").get_by_role("link", name="Tasks", exact=True).click()
    page.locator(".matrix th button").first.click()
    page.go_back()
    expect(page.get_by_role("dialog")).to_be_hidden()
    assert page.url.endswith("#matrix")
    page.locator(".matrix th button").first.click()
    page.get_by_role("button", name="Close").click()
    while page.evaluate("history.state"):
        pass
    page.go_back()
    assert page.url.endswith("report.html")


def test_a_filter_agrees_with_its_rows_after_back(visit, complaints):
    page = visit(samples.large(60, separate_leaks=2, victims=5))
    page.get_by_label("Search tasks", exact=True).fill("0042")
    page.goto("about:blank")
    page.go_back()
    expect(page.get_by_label("Search tasks", exact=True)).to_have_value("0042")
    expect(shown_tasks(page)).to_have_count(1)


def test_a_tables_heading_stays_in_view(visit):
    page = visit(samples.large(60, separate_leaks=2, victims=5), viewport={"width": 1280, "height": 500})
    shown_tasks(page).last.scroll_into_view_if_needed()
    expect(page.locator(".matrix thead th").first).to_be_in_viewport()
    expect(shown_tasks(page).first).not_to_be_in_viewport()


def test_on_a_phone_whatever_is_off_screen_has_a_hint(visit):
    page = visit(samples.contaminated(), viewport={"width": 360, "height": 740})
    expect(page.locator("#graph .overflows")).to_have_count(1)
    hints = page.evaluate(
        """[...document.querySelectorAll("body *")]
        .filter(it => getComputedStyle(it).overflowX === "auto" && it.scrollWidth > it.clientWidth + 1)
        .map(it => getComputedStyle(it, "::before").content + getComputedStyle(it, "::after").content)"""
    )
    assert len(hints) >= 2 and all("→" in hint for hint in hints)
    for link in page.locator("nav a").all():
        expect(link).to_be_in_viewport(ratio=1)


def test_an_edge_leads_to_its_finding_and_back(visit):
    page = visit(samples.contaminated())
    page.locator('.wire[data-findings="F2"]').first.dispatch_event("click")
    page.locator(".evidence p:visible").get_by_role("link", name="F2").click()
    expect(page.locator("#finding-F2")).to_be_in_viewport()
    page.locator("#finding-F1").get_by_role("link", name="Show in the graph").click()
    expect(page.locator(".box:not(.dimmed) .name")).to_have_text(
        ["installs-and-serves", "tcp:8000", "binds-8000"]
    )


def test_the_timeline_in_which_the_leak_happened_is_open(visit):
    report = samples.contaminated()
    report.timelines.reverse()
    expect(visit(report).locator("[data-timeline][open] > summary strong")).to_have_text(
        ["Reused machine, in order"]
    )


def test_output_opens_at_its_end_without_colours_and_its_absence_is_explained(visit):
    report = samples.clean()
    page = visit(report)
    page.locator(".matrix td button").first.click()
    expect(page.get_by_role("dialog")).to_contain_text("--include-output")
    report.attempts[0].output = "line\n" * 200 + "\x1b[31mFAILED\x1b[0m"
    page = visit(report)
    page.locator(".matrix td button").first.click()
    output = page.locator("dialog pre")
    assert output.text_content().endswith("line\nFAILED")
    assert output.evaluate("it => it.scrollTop > 0 && it.scrollHeight - it.scrollTop - it.clientHeight < 2")
