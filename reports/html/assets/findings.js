// Focus in the leakage graph, links to folded findings, and copying a replay command.
const graphSection = document.getElementById("graph");
const findingsOf = (part) => part.dataset.findings.split(" ");

function focusGraph(box, findings = box ? findingsOf(box) : []) {
  const focused = new Set(findings);
  for (const part of graphSection.querySelectorAll("[data-findings]")) {
    const related = findingsOf(part).some((finding) => focused.has(finding));
    if (part.matches(".evidence p")) part.hidden = !related;
    else part.classList.toggle("dimmed", Boolean(box) && !related);
    if (part.matches(".box")) part.setAttribute("aria-pressed", part === box);
  }
}

const toggleFocus = (box) => focusGraph(box?.getAttribute("aria-pressed") === "false" ? box : null);

graphSection?.querySelector(".leakage").addEventListener("click", (event) => {
  const wire = event.target.closest(".wire");
  if (wire) focusGraph(wire);
  else toggleFocus(event.target.closest(".box"));
});
graphSection?.addEventListener("keydown", (event) => {
  if (event.key === "Escape") focusGraph(null);
  if ((event.key === "Enter" || event.key === " ") && event.target.matches(".box")) {
    event.preventDefault();
    toggleFocus(event.target);
  }
});

// Not every browser unfolds a link's destination.
function unfold(hash) {
  const destination = hash && document.getElementById(hash.slice(1));
  if (!destination || !destination.closest("details:not([open])")) return;
  for (let part = destination; (part = part.closest("details")); part = part.parentElement) part.open = true;
  destination.scrollIntoView();
}
// A link to the fragment that the address already has changes no hash.
addEventListener("click", (event) => event.target.hash === location.hash && unfold(location.hash));
addEventListener("hashchange", () => unfold(location.hash));
unfold(location.hash);

for (const link of document.querySelectorAll("[data-in-graph]")) {
  const shows = (part) => findingsOf(part).includes(link.dataset.inGraph);
  link.addEventListener("click", (event) => {
    const box = [...graphSection.querySelectorAll(".box.target")].find(shows);
    focusGraph(box, [link.dataset.inGraph]);
    // The link alone would stop at the graph's top left corner, which may be far from the finding.
    event.preventDefault();
    location.hash = link.hash;
    box.focus({ preventScroll: true });
    box.scrollIntoView({ block: "center", inline: "center" });
  });
}

for (const button of document.querySelectorAll("[data-copy]")) {
  button.addEventListener("click", async () => {
    const command = button.previousElementSibling;
    try {
      await navigator.clipboard.writeText(command.textContent);
      button.textContent = "Copied";
    } catch {
      // A page served over plain HTTP has no clipboard.
      getSelection().selectAllChildren(command);
      button.textContent = "Selected";
    }
    setTimeout(() => (button.textContent = "Copy"), 2000);
  });
}
