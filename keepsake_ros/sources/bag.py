"""A ROS 1 or ROS 2 bag, of one file or many, as deserialised messages."""

import functools
import re
from collections import Counter
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

import yaml
import zstandard
from rosbags.typesys import Stores, get_types_from_msg, get_typestore
from rosbags.typesys.store import Typestore

from keepsake_ros.errors import InputError
from keepsake_ros.intake.image_stream import FFMPEG_PACKET, FOXGLOVE_VIDEO
from keepsake_ros.sources.storage import BagFile, Topic
from keepsake_ros.text import read_text

TF_TYPES = ("tf2_msgs/msg/TFMessage", "tf/msg/tfMessage")
# The fields of the types that rosbags may lack.
_DEFINITIONS = {
    **dict.fromkeys(TF_TYPES, "geometry_msgs/TransformStamped[] transforms"),
    FOXGLOVE_VIDEO: (
        "builtin_interfaces/Time timestamp; string frame_id; uint8[] data; string format"
    ),
    FFMPEG_PACKET: (
        "std_msgs/Header header; int32 width; int32 height; string encoding; uint64 pts; "
        "uint8 flags; bool is_bigendian; uint8[] data"
    ),
}
# Parts are name_0, name_1 and so on. ROS 1 puts each part's own date before the number.
_PART_NAME = re.compile(r"(?P<stem>.*?)(_?\d{4}(-\d{2}){5})?_(?P<number>\d+)\.[^_]+")


class Bag:
    def __init__(self, path: Path, files: list[Path]) -> None:
        self.path = path
        self.files = files
        self.notes: list[str] = _check_folder(path, files) if path.is_dir() else []
        self._first: dict[str, Any] = {}
        self._parts = []
        for file in files:
            try:
                self._parts.append(BagFile(file, self.notes))
            except InputError as error:
                # The last part of a split bag is often a stub, after a power loss.
                if not self._parts and file == files[-1]:
                    raise
                self.notes.append(str(error))
        self.counts: Counter[Topic] = sum((part.counts for part in self._parts), Counter())

    def named(self, *types: str) -> list[str]:
        """The topics of those types that have messages."""
        readable = (topic for topic in self.counts if topic.encoding in ("cdr", "ros1"))
        return sorted({topic.name for topic in readable if topic.type in types})

    def count(self, name: str) -> int:
        return sum(count for topic, count in self.counts.items() if topic.name == name)

    def listing(self) -> str:
        topics = (
            f"{topic.name} ({topic.type}, {count})" for topic, count in sorted(self.counts.items())
        )
        return f"Its topics are: {', '.join(topics) or 'none'}"

    def read(self, names: Collection[str]) -> Iterator[tuple[str, Any]]:
        """A message that cannot be deserialised comes as an InputError."""
        for part in self._parts:
            for topic, data in part.read(names):
                try:
                    message = _deserialise(topic, data)
                except Exception as error:
                    message = InputError(
                        f"a message on {topic.name} is not a {topic.type}: {error!r}"
                    )
                yield topic.name, message

    def first(self, name: str) -> Any:
        """A topic's first readable message, or None."""
        if name not in self._first:
            messages = (message for _, message in self.read([name]))
            readable = (message for message in messages if not isinstance(message, InputError))
            self._first[name] = next(readable, None)
        return self._first[name]


def _deserialise(topic: Topic, data: bytes) -> Any:
    # Only types that we know are read, so a bag need not carry their definitions.
    if topic.encoding == "ros1":
        return _types(Stores.ROS1_NOETIC).deserialize_ros1(data, topic.type)
    # rosbag2 can compress each message. CDR never starts with these bytes.
    if data[:4] == zstandard.FRAME_HEADER:
        data = zstandard.ZstdDecompressor().decompressobj().decompress(data)
    return _types(Stores.ROS2_JAZZY).deserialize_cdr(data, topic.type)


@functools.cache
def _types(store: Stores) -> Typestore:
    types = get_typestore(store)
    for name in _DEFINITIONS.keys() - types.types.keys():
        types.register(get_types_from_msg(_DEFINITIONS[name].replace("; ", "\n"), name))
    return types


def _check_folder(folder: Path, files: list[Path]) -> list[str]:
    """Notes on what is missing. Raises InputError if the files are not one recording.

    The files speak for themselves, so metadata.yaml only tells what should be there.
    """
    listed = _names_in_metadata(folder)
    found = {file.name for file in files}
    if len(files) > 1 and not _are_parts_of_one(found) and not found <= (listed or set()):
        raise InputError(
            f"{folder} holds several recordings, so name one: {', '.join(map(str, files))}"
        )
    if listed is not None:
        missing = sorted(listed - found)
        return [f"{folder} lacks {name}, which its metadata lists" for name in missing]
    lack = "holds ROS 1 bags" if files[0].suffix == ".bag" else "has no usable metadata.yaml"
    return [f"{folder} {lack}: read the {len(files)} file(s) there as one recording"]


def _names_in_metadata(folder: Path) -> set[str] | None:
    try:
        metadata = yaml.safe_load(read_text(folder / "metadata.yaml"))
        paths = metadata["rosbag2_bagfile_information"]["relative_file_paths"]
        return {Path(path).name for path in paths}
    except (InputError, yaml.YAMLError, LookupError, TypeError):
        return None


def _are_parts_of_one(names: set[str]) -> bool:
    parts = [part for name in names if (part := _PART_NAME.fullmatch(name))]
    stems = {part["stem"] for part in parts}
    numbers = {int(part["number"]) for part in parts}
    return len(stems) == 1 and 0 in numbers and len(numbers) == len(names)
