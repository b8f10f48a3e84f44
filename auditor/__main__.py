from auditor.commands.cli import main

main(prog_name="audit")
