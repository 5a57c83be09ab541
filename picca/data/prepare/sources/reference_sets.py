"""The outside data of ZSCL and ZAF. Nothing is scored on it, so every row is a training row."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

from picca.data.prepare.sources.base import Contents, Item, Place, Source
from picca.data.prepare.sources.class_folders import ClassFolders
from picca.data.prepare.sources.downloads import from_hub
from picca.data.prepare.sources.tar_samples import read_samples
from picca.errors import PiccaError

SPLIT = "all for training"


class ImageNetTrain(Source):
    kind, origin, marker = "imagenet", "ImageNet's train folder", "n01440764"
    folders = ("imagenet/train", "imagenet/images/train", "train", "images/train")

    def read(self, place: Place) -> Contents:
        if place.path.name.lower().startswith("val"):
            raise PiccaError(f"{place.path} holds the images on which PD is measured. Give the train folder.")
        contents = ClassFolders(test_fraction=1).read(place)
        items = (item._replace(split="train") for item in contents.items)
        return replace(contents, items=items, split=SPLIT, official=True, has_test=False)


class ConceptualCaptions(Source):
    """CC3M's validation pairs, from which ZSCL takes its texts."""

    repository = "pixparse/cc3m-wds"
    kind, origin, marker, downloads = "hub", f"the hub's {repository}", "cc3m-validation-*.tar", True
    folders = (repository, "cc3m-wds", "cc3m")

    def download(self, place: Place) -> Contents:
        return self.read(from_hub(self.repository, place, [self.marker]))

    def read(self, place: Place) -> Contents:
        dropped: Counter[str] = Counter()

        def items() -> Iterator[Item]:
            for shard in sorted(place.path.glob(self.marker)):
                for key, sample in read_samples(shard, dropped):
                    if "image" in sample:
                        yield Item(
                            "train",
                            f"{shard.name}/{key}",
                            sample["image"],
                            {"captions": [sample.get("txt", "")]},
                        )
                    else:
                        dropped["missing images"] += 1

        return Contents(items(), SPLIT, True, dropped=dropped, has_test=False, revision=place.revision)
