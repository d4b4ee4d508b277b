"""The user's own Hadoop jar, on the local runner, in a new JVM for each run."""

import math
from bisect import bisect_left
from collections.abc import Mapping, Sequence
from pathlib import Path
from xml.etree import ElementTree

from repro.engines.command import Command
from repro.engines.setting import HADOOP_NAMES
from repro.errors import InputError
from repro.workloads.build import build, java

UNSPLITTABLE = (".gz", ".deflate", ".snappy", ".lz4", ".zst")


class Jar(Command):
    """As `hadoop jar JAR WORDS`. Parameters reach it as site configuration, so its main class need not parse them."""

    def __init__(self, jar: Path, words: Sequence[str], input_path: Path | None) -> None:
        super().__init__(words)
        for path in filter(None, (jar, input_path)):
            if not path.exists():
                raise InputError(f"There is no {path}.")
        self.jar = jar
        files = [input_path, *input_path.rglob("[!._]*")] if input_path else []
        self.sizes = {file: file.stat().st_size for file in files if file.is_file()}

    def identity(self) -> list[str]:
        return [self.jar.name, *self.words]

    def takes(self, name: str) -> bool:
        return name in ("mappers", "slots", *HADOOP_NAMES) or "." in name

    def check(self, grid: Mapping[str, Sequence[str]]) -> None:
        super().check(grid)
        for mappers in grid.get("mappers", []) if self.sizes else []:
            self._split_bytes(mappers)
        if "mappers" in grid and not self.sizes and not any("{mappers}" in word for word in self.words):
            raise InputError(
                "Hadoop sets the mappers by the size of its splits, so name the job's input with --input."
            )

    def arguments(self, values: Mapping[str, str], scratch: Path) -> list[str]:
        site = ElementTree.Element("configuration")
        for name, value in self._properties(values, scratch).items():
            entry = ElementTree.SubElement(site, "property")
            ElementTree.SubElement(entry, "name").text = name
            ElementTree.SubElement(entry, "value").text = str(value)
        (conf := scratch / "conf").mkdir()
        for name in ("core-site.xml", "mapred-site.xml"):
            ElementTree.ElementTree(site).write(conf / name)
        built = build()
        launch = [
            str(java()),
            f"-Djava.io.tmpdir={scratch}",
            "-cp",
            f"{conf}:{built}/classes:{built}/dependency/*",
        ]
        return [*launch, "org.apache.hadoop.util.RunJar", str(self.jar), *super().arguments(values, scratch)]

    def _properties(self, values: Mapping[str, str], scratch: Path) -> dict[str, object]:
        properties: dict[str, object] = {
            "mapreduce.framework.name": "local",
            "fs.file.impl": "repro.NioFileSystem",
            "hadoop.tmp.dir": scratch / "work",
            "mapreduce.jobtracker.staging.root.dir": scratch / "staging",
            "mapreduce.client.completion.pollinterval": 10,  # the defaults would round a run up to whole seconds
            "mapreduce.client.progressmonitor.pollinterval": 10,
            **{f"mapreduce.local.{kind}.tasks.maximum": values.get("slots", 2) for kind in ("map", "reduce")},
            **{
                HADOOP_NAMES.get(name, name): value
                for name, value in values.items()
                if name in HADOOP_NAMES or "." in name
            },
        }
        if values.get("compress") in ("0", "1"):
            properties[HADOOP_NAMES["compress"]] = "true" if values["compress"] == "1" else "false"
        if "mappers" in values and self.sizes:
            size = self._split_bytes(values["mappers"])
            properties |= {f"mapreduce.input.fileinputformat.split.{end}size": size for end in ("min", "max")}
        return properties

    def _split_bytes(self, mappers: str) -> int:
        """A split never crosses a file, the last of each may be 10% larger, and a gzip file is one split."""

        def splits(size: int) -> int:
            return sum(
                1 if f.suffix in UNSPLITTABLE else max(1, math.ceil(n / size - 0.1))
                for f, n in self.sizes.items()
            )

        wanted, total = int(mappers) if mappers.isdecimal() else 0, sum(self.sizes.values())
        smallest = 1 + bisect_left(range(1, total + 1), True, key=lambda size: splits(size) <= wanted)
        size = max(smallest, math.ceil(total / max(wanted, 1)))
        if splits(size) != wanted:
            raise InputError(f'The {len(self.sizes)} input files cannot be split among "{mappers}" mappers.')
        return size
