"""Every data set that picca knows by name: where it comes from, and what the protocols expect of it."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from picca.data import protocol
from picca.data.datasets import Dataset
from picca.data.prepare.class_names import other_wordings
from picca.data.prepare.sources.base import Source
from picca.data.prepare.sources.class_folders import ImageNetFolders, ImageNetRFolders
from picca.data.prepare.sources.coop import CoOp, CoOpAircraft, CoOpOrHub
from picca.data.prepare.sources.dated import TIC_SPLIT, YFCC, RedCaps
from picca.data.prepare.sources.hub import Hub
from picca.data.prepare.sources.karpathy import Karpathy
from picca.data.prepare.sources.openmoji import OpenMoji
from picca.data.prepare.sources.reference_sets import ConceptualCaptions, ImageNetTrain
from picca.data.prepare.sources.splitting import RandomSplit
from picca.data.prepare.sources.swaps import Swaps
from picca.data.prepare.sources.tiny_imagenet import TinyImageNet
from picca.data.prepare.sources.torchvision_sets import Torchvision
from picca.data.prepare.sources.vl_checklist import VLCheckList
from picca.data.prepare.sources.webdataset import HubShards, WebDataset


@dataclass(frozen=True)
class Record:
    sources: tuple[Source, ...] = ()  # best first; none for a user's own data
    classes: int | None = None
    sizes: Mapping[str, int] = field(default_factory=dict)  # rows by split
    names: str | None = None  # its table in protocol/class_names.json, if sources name the classes otherwise

    @property
    def download(self) -> Source | None:
        return next((source for source in self.sources if source.downloads), None)


def _record(*sources: Source, classes: int | None = None, names: str | None = None, **sizes: int) -> Record:
    return Record(sources, classes, sizes, names)


_TWO = {"train": "train", "test": "test"}
_THREE = {**_TWO, "val": "val"}
_FLAG = {"train": True, "test": False}
_FASHION = "ashraq/fashion-product-images-small"
_FLICKR8K = Hub("jxie/flickr8k", captions=[f"caption_{number}" for number in range(5)])
# Hub copies whose test split is the published one, although their train split is not. Cards hold these texts.
_TRAIN_CAVEATS = {
    "dtd": "the hub copy's, whose train includes val",
    "flickr30k": "the hub copy's, which may lack Karpathy's val in train",
    "coco": "the hub copy's, which may lack Karpathy's restval in train",
}
_CARS = Hub("tanganke/stanford_cars", files="data/{split}-*.parquet")  # without its corrupted test splits
_SUN397 = Hub("1aurent/SUN397", splits=RandomSplit())

# fmt: off
RECORDS = {
    # MTIL, and the held-out suites
    "aircraft": _record(
        Torchvision("FGVCAircraft", "fgvc-aircraft-2013b/data", _THREE),
        CoOpAircraft(),
        HubShards("wds_fgvc_aircraft"),
        classes=100, train=3_334, val=3_333, test=3_333,
    ),
    "caltech101": _record(
        Torchvision("Caltech101", "caltech101/101_ObjectCategories", RandomSplit()),
        Hub("flwrlabs/caltech101", splits=RandomSplit()),
        classes=101, names="caltech101", train=6_941, test=1_736,
    ),
    "cifar10": _record(
        Hub("uoft-cs/cifar10", image="img"),  # its authors' own copy; their server is very slow
        Torchvision("CIFAR10", "cifar-10-batches-py/batches.meta", _FLAG),
        classes=10, train=50_000, test=10_000,
    ),
    "cifar100": _record(
        Hub("uoft-cs/cifar100", image="img", label="fine_label", misspelt={"cra": "crab"}),
        Torchvision("CIFAR100", "cifar-100-python/meta", _FLAG),
        classes=100, train=50_000, test=10_000,
    ),
    "dtd": _record(
        Torchvision("DTD", "dtd/dtd/labels", _THREE),
        Hub("tanganke/dtd", caveat=_TRAIN_CAVEATS["dtd"]),
        classes=47, train=1_880, val=1_880, test=1_880,
    ),
    "eurosat": _record(
        Torchvision("EuroSAT", "eurosat/2750", RandomSplit()),
        Hub("tanganke/eurosat", caveat="the hub copy's own"),
        classes=10, names="eurosat", train=21_600, test=5_400,
    ),
    "flowers102": _record(
        Torchvision("Flowers102", "flowers-102/setid.mat", _THREE),
        Hub("dpdl-benchmark/oxford_flowers102", splits={**_TWO, "val": "validation"}),
        classes=102, names="flowers102", train=1_020, val=1_020, test=6_149,
    ),
    "food101": _record(
        Torchvision("Food101", "food-101/meta/train.json", _TWO),
        Hub("ethz/food101", splits={"train": "train", "test": "validation"}),
        classes=101, train=75_750, test=25_250,
    ),
    "imagenet": _record(
        ImageNetFolders(),
        HubShards("wds_imagenet1k", splits=["test"]),
        classes=1_000, names="imagenet", test=50_000,
    ),
    "mnist": _record(
        Torchvision("MNIST", "MNIST/raw", _FLAG),
        Hub("ylecun/mnist"),
        classes=10, names="mnist", train=60_000, test=10_000,
    ),
    "oxford_pets": _record(
        Torchvision("OxfordIIITPet", "oxford-iiit-pet/annotations", {"train": "trainval", "test": "test"}),
        Hub("timm/oxford-iiit-pet"),
        classes=37, train=3_680, test=3_669,
    ),
    "stanford_cars": _record(
        Torchvision(
            "StanfordCars", "stanford_cars/devkit", _TWO,
            downloads=False, added="cars_test_annos_withlabels.mat",
        ),
        _CARS,
        classes=196, train=8_144, test=8_041,
    ),
    "sun397": _record(
        # MTIL's split depends on the file order on its authors' disk, so it cannot be reproduced.
        Torchvision("SUN397", "SUN397/ClassName.txt", RandomSplit(), downloads=False, official=False),
        _SUN397,
        classes=397, train=87_003, test=21_751,
    ),

    # X-TAIL, where CoOp's split is not MTIL's
    "xtail/caltech101": _record(
        CoOp("Caltech101", "101_ObjectCategories", "caltech-101", "caltech101"),
        classes=100, train=4_128, val=1_649, test=2_465,
    ),
    "xtail/dtd": _record(
        CoOp("DescribableTextures", "images", "dtd"),
        classes=47, train=2_820, val=1_128, test=1_692,
    ),
    "xtail/eurosat": _record(
        CoOp("EuroSAT", "2750", "eurosat"),
        classes=10, train=13_500, val=5_400, test=8_100,
    ),
    "xtail/flowers102": _record(
        CoOp("OxfordFlowers", "jpg", "oxford_flowers", "flowers102", "flowers"),
        classes=102, train=4_093, val=1_633, test=2_463,
    ),
    "xtail/food101": _record(
        CoOp("Food101", "images", "food-101", "food101", "food"),
        classes=101, train=50_500, val=20_200, test=30_300,
    ),
    "xtail/oxford_pets": _record(
        CoOp("OxfordPets", "images", "oxford_pets", "pets"),
        classes=37, train=2_944, val=736, test=3_669,
    ),
    "xtail/stanford_cars": _record(
        CoOpOrHub(
            "StanfordCars", ".", "stanford_cars", "stanfordcars", hub=_CARS, path="cars_{split}/{name}",
        ),
        classes=196, train=6_509, val=1_635, test=8_041,
    ),
    "xtail/sun397": _record(
        CoOpOrHub("SUN397", "SUN397", "sun397", hub=_SUN397, path="{label}/{name}"),
        classes=397, train=15_880, val=3_970, test=19_850,
    ),

    # Class-incremental learning, with cifar100
    "tiny_imagenet": _record(
        TinyImageNet(),
        Hub("zh-plus/tiny-imagenet", splits={"train": "train", "test": "valid"}),
        classes=200, names="tiny_imagenet", train=100_000, test=10_000,
    ),
    "imagenet_r": _record(ImageNetRFolders(), classes=200, names="imagenet_r", train=24_000, test=6_000),

    # VLCL
    "flickr30k": _record(
        Karpathy("flickr30k", merged={"val": "train"}),
        HubShards("wds_flickr30k", caveat=_TRAIN_CAVEATS["flickr30k"]),
        train=30_014, test=1_000,
    ),
    "coco": _record(
        Karpathy("coco", merged={"restval": "train"}),
        HubShards("wds_mscoco_captions", caveat=_TRAIN_CAVEATS["coco"]),
        train=113_287, val=5_000, test=5_000,
    ),
    "pets": _record(
        Hub("visual-layer/oxford-iiit-pet-vl-enriched", captions=["caption_enriched"]),
        train=3_680, test=3_669,
    ),
    "lexica": _record(Hub("vera365/lexica_dataset", captions=["prompt"])),
    "simpsons": _record(
        Hub("bigdata-pw/TheSimpsons", image="jpg", captions=["caption.txt"], splits=RandomSplit()),
    ),
    "wikiart": _record(Hub("AterMors/wikiart_recaption", captions=["text"], splits=RandomSplit())),
    "kream": _record(
        Hub("hahminlew/kream-product-blip-captions", captions=["text"], splits=RandomSplit(0.5)),
    ),
    "sketch": _record(Hub("zoheb/sketch-scene", captions=["text"], splits=RandomSplit())),

    # ConStruct-VL
    "construct_vg": _record(VLCheckList("vg")),
    "construct_vg_vaw": _record(VLCheckList("vg", "vaw")),
    "construct_vaw": _record(VLCheckList("vaw")),

    # TiC
    "yfcc": _record(YFCC(), WebDataset(TIC_SPLIT, ["yfcc"], dated=True)),
    "redcaps": _record(RedCaps(), WebDataset(TIC_SPLIT, ["redcaps"], dated=True)),

    # Outside data
    "imagenet_train": _record(ImageNetTrain(), classes=1_000, names="imagenet", train=1_281_167),
    "conceptual_captions": _record(ConceptualCaptions(), train=13_443),

    # The mini experiments
    "flickr8k": _record(Karpathy("flickr8k", merged={}), _FLICKR8K),
    "flickr8k_swaps": _record(Swaps(Karpathy("flickr8k", merged={})), Swaps(_FLICKR8K)),
    "fashion_products": _record(Hub(_FASHION, captions=["productDisplayName"], splits=RandomSplit())),
    "fashion_dated": _record(
        Hub(_FASHION, captions=["productDisplayName"], year="year", splits=RandomSplit()),
    ),
    "openmoji": _record(OpenMoji()),
}
# fmt: on
OUTSIDE = (
    "imagenet_train",
    "conceptual_captions",
)  # these have only `train`, and may be any data of one's own


def key_for(name: str, track: str) -> str:
    """The key in RECORDS of a track's data set. It is also the data set's folder under the root."""
    return f"{track}/{name}" if f"{track}/{name}" in RECORDS else name


def how_to_prepare(key: str) -> str:
    record, command = RECORDS.get(key), f"picca data prepare {key}"
    if record is None:
        return f"Run `{command} --from TABLE_OR_FOLDER`"
    if record.download:
        return f"Run `{command}`"
    return f"Run `{command} --from FOLDER` on a folder that holds {record.sources[0].layout}"


def departures(dataset: Dataset, track: str) -> list[str]:
    """How a data set differs from the track's protocol, as far as its card, names and sizes tell."""
    card, classes = dataset.card, dataset.schema.classes
    if card.get("sample"):
        return ["a sample with small images, not the full set"]
    record = RECORDS.get(key_for(dataset.name, track))
    if record is None:
        return []
    found = []
    if record.classes and record.classes != len(classes):
        found.append(f"{len(classes)} classes, not {record.classes}")
    if record.names and (others := other_wordings(record.names, classes)):
        found.append(f"other names for {len(others)} of the classes, such as {others[0]!r}")
    if card.get("templates") and card["templates"] != protocol.templates().get(dataset.name):
        found.append("templates of its own")
    for name, split in dataset.splits.items():
        if record.sizes.get(name, len(split)) != len(split):
            found.append(f"{len(split):,} {name} rows, not {record.sizes[name]:,}")
    tests_as_published = card.get("split") in _TRAIN_CAVEATS.values() and set(dataset.splits) == {"test"}
    if card.get("official") is False and not tests_as_published:
        found.append(f"not the published split ({card.get('split')})")
    return found + [f"{count:,} {what} left out" for what, count in card.get("dropped", {}).items()]
