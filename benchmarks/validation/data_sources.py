"""Where each public data set comes from, and who made it."""

from benchmarks.validation.downloads import Source

C3O = Source(
    name="c3o",
    repository="dos-group/bellamy-runtime-prediction",
    commit="08272a2aa004c44ce59c1334e2cc847b75900618",
    credit="Will, Bader and Thamsen (2020), GPL-3.0",
    digests={
        "data/c3o/grep.tsv": "17d9e628fbc4b0309037ac465fb5876c500817aadf0d330f47961c3401291045",
        "data/c3o/kmeans.tsv": "63c4e9ef13ddb076ddf5849f95580e770cbf2a98f9e44cad5d2890c7c15aa41d",
        "data/c3o/pagerank.tsv": "b52cd9416b4ea3112af5dc60993451b48d077a2d7610917f8024d1834e298b37",
        "data/c3o/sgd.tsv": "1988532c3f517c5082504c3f891c3d2e6f69e2163c8a4723ae7c1d550212c5c5",
        "data/c3o/sort.tsv": "b375902b90584b1f7f9579a2d26d589e9835e93b637d6ec6fa7cf8b1a75dc679",
    },
)
BELL = Source(
    name="bell",
    repository="dos-group/runtime-prediction-experiments",
    commit="6cfc46386e0ed354491c10a5247d5619faa6478b",
    credit="the DOS group of TU Berlin, Apache-2.0",
    digests={
        "analysis/data/grep.spark.csv": "43036b7b37669ffae24d562838fa09ba64a67a4756e28735f67469d8262f9d49",
        "analysis/data/kmeans.flink.csv": "4753a64d194c488954e4b9f599f62c0136b79eecca1b981e76a749af68499a93",
        "analysis/data/pagerank.spark.csv": "4599516eed361008d8a295bbf9cb11cf26db59fd0069c253351fb45afbc320c7",
        "analysis/data/sgd.spark.csv": "78fbffaeaba9a6b5d63361ef05fd6ed381bf60563f97834adb0f4c33b0da99e6",
        "analysis/data/tpchq10.flink.csv": "a6a47f0a3348c8daa439cc07eb1d17f3c533251bbb9bb66b0f95be17df5823f2",
        "analysis/data/wordcount.flink.csv": "a5e30184445240ca099b648ebbff78a0a24ebf24afd356c411ef0887b3cc1b52",
    },
)
ALOJA = Source(
    name="aloja",
    repository="Aloja/aloja",
    commit="e3df94a904ddd6cee1e7139ac32c21bba6e94b8d",
    credit="Berral, Poggi, Carrera, Call, Reinauer and Green (2017), Barcelona Supercomputing Center, Apache-2.0",
    digests={
        "puppet-azure/prod_server/execs.sql.tar.gz": "e169ed97efa78c1614c68b8dbc6ad31754a3fb324b3d809566e79747f79b3285"
    },
)

# Scout has a file for each of its 1,242 runs, and GitHub limits anonymous requests. So nothing is
# downloaded: its times come with the package, in data/published.
SCOUT = Source(
    name="scout",
    repository="oxhead/scout",
    commit="3fcdd97674c57a373de55bfbff17fbddaf85946d",
    credit="Hsu, Nair, Freeh and Menzies (2018), MIT",
    digests={},
)

SOURCES = {"C3O": C3O, "ALOJA": ALOJA, "Scout": SCOUT, "Bell": BELL}
