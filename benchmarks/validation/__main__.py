"""The entry point of `make validate`: update docs/accuracy.md, figures/validation/ and the README's errors.

With PARAMS, the results go to a folder below build/ instead.
"""

import argparse
import re
from pathlib import Path

from benchmarks.validation import datasets
from repro.article import Results
from repro.cli import flags
from repro.cli.output import command_context
from repro.reproduce import CHECKOUT, README, Task, run_notebooks, with_parameters, work_folder, write_files

PAGE = "docs/accuracy.md"
README_BLOCK = re.compile(r"(?s)(?<=<!-- accuracy: written by make validate -->\n).*?(?=<!-- end -->)")
README_TOPICS = ("- **One job.", "- **A new job.", "- **One log.")
INTRODUCTION = (
    "`make validate` writes this page. [The default model](auto.md) has the method. These are its main results on "
    "public data, with the best rival's in brackets. Its constants were tuned on the same data."
)
SOURCES = [Path("repro/advise"), Path("repro/collect/logs"), Path("benchmarks/validation")]


def main() -> None:
    """Run the notebooks on public data, and write their results."""
    parser = argparse.ArgumentParser("make validate")
    flags.Group(flags.PARAMETERS, flags.JOBS).add_to(parser)
    args = parser.parse_args()
    parameters = flags.parameters(args)
    work = Path(f"{work_folder(None, parameters)}-validation") if parameters else Path("build")
    place = work / "validation"
    notebooks = sorted(Path("notebooks/validation").glob("*.ipynb"))
    tasks = [
        Task(notebook, place / notebook.name, {}, SOURCES, place / notebook.stem) for notebook in notebooks
    ]
    tasks = with_parameters(tasks, parameters, "PARAMS")
    # Each data set is downloaded here, so that two notebooks do not both fetch it, and a failure is one sentence.
    for read in (datasets.c3o, datasets.aloja, datasets.scout, datasets.bell):
        read()
    run_notebooks(tasks, args.jobs)

    results = Results()
    for notebook in notebooks:
        results.add(place / notebook.stem)
    headlines = "".join(f"- {finding}\n" for finding in results.findings)
    page = "\n\n".join(
        ["# How accurate is it?", INTRODUCTION, headlines.rstrip(), *results.pieces, *results.remarks()]
    )
    in_readme = "".join(
        line for line in headlines.splitlines(keepends=True) if line.startswith(README_TOPICS)
    )
    readme = README_BLOCK.sub(lambda _: in_readme, README.read_text(encoding="utf-8"))
    contents = {f"figures/{name}": content for name, content in results.files.items()}
    contents[PAGE] = f"{page}\n".replace("](validation/", "](../figures/validation/").encode()
    contents[str(README)] = readme.encode()
    destination = work if parameters else CHECKOUT
    write_files(destination, contents)
    print(f"{headlines}\nRead {destination / PAGE}.")


if __name__ == "__main__":
    with command_context():
        main()
