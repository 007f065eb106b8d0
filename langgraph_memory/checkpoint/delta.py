"""Support for LangGraph's DeltaChannel, which rebuilds its value by replaying the writes since its last snapshot."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence

from langgraph.checkpoint.base import DeltaChannelHistory

from langgraph_memory.checkpoint import records
from langgraph_memory.checkpoint.blobs import BlobStore
from langgraph_memory.checkpoint.codec import Codec
from langgraph_memory.checkpoint.records import CheckpointRow, Task

Key = tuple[str, str]  # namespace and checkpoint id


def history(blob_store: BlobStore, target: CheckpointRow, channels: Sequence[str]) -> dict[str, DeltaChannelHistory]:
    """Each channel's nearest stored value before `target`, and its writes since, oldest first."""
    found: dict[str, DeltaChannelHistory] = {channel: {"writes": []} for channel in channels}
    wanted = set(channels)
    for record, tasks in _ancestors(blob_store, target):
        for task, write in reversed(records.in_order(tasks)):
            if write.channel in wanted:
                found[write.channel]["writes"].append((task, write.channel, write.value))
        for channel in wanted & record.values.keys():
            found[channel]["seed"] = record.values[channel]
        wanted -= record.values.keys()
        if not wanted:
            break
    for entry in found.values():
        writes = entry["writes"][::-1]
        values = map(blob_store.codec.build, blob_store.load([node for _, _, node in writes]))
        entry["writes"] = [(task, channel, next(values)) for task, channel, _ in writes]
        if "seed" in entry:
            entry["seed"] = blob_store.codec.build(blob_store.load([entry["seed"]])[0])
    return found


def _ancestors(blob_store: BlobStore, record: CheckpointRow) -> Iterator[tuple[CheckpointRow, list[Task]]]:
    page: dict[str, CheckpointRow] = {}
    tasks: dict[str, list[Task]] = {}
    seen = {record.id}
    while record.parent and record.parent not in seen:
        if record.parent not in page:
            page = {other.id: other for other in records.up_to(blob_store, record.ns, record.parent)}
            if record.parent not in page:
                return
            tasks = {id_: [] for id_ in page}
            for task in records.tasks(blob_store, record.ns, list(page)):
                tasks[task.checkpoint].append(task)
        record = page[record.parent]
        seen.add(record.id)
        yield record, tasks[record.id]


def channels_of(codec: Codec, stored: Collection[CheckpointRow]) -> set[str]:
    """The channels that LangGraph's bookkeeping shows to be DeltaChannels."""
    return {name for record in stored for name in codec.build(record.metadata).get("counters_since_delta_snapshot", ())}


def needed(
    codec: Codec,
    stored: Mapping[Key, CheckpointRow],
    tasks: Collection[Task],
    doomed: Collection[Key],
    channels: set[str],
) -> set[Key]:
    """The checkpoints in `doomed` that must be kept, because another checkpoint replays their snapshot or writes.

    A checkpoint that is kept can be read and forked, so whatever its other channels replay is kept too.
    """
    written: dict[Key, set[str]] = defaultdict(set)
    for task in tasks:
        written[task.ns, task.checkpoint] |= {write.channel for write in task.writes}
    keep: set[Key] = set()
    walked: set[tuple[Key, str]] = set()
    staying = [record for key, record in stored.items() if key not in doomed]
    while staying:
        record = staying.pop()
        for channel in channels.intersection(codec.build(record.header)["channel_versions"]):
            at = record
            while channel not in at.values and (parent := (at.ns, at.parent or "")) in stored:
                if (parent, channel) in walked:
                    break
                walked.add((parent, channel))
                at = stored[parent]
                if parent in doomed and (channel in at.values or channel in written[parent]):
                    keep.add(parent)
                    staying.append(at)
    return keep
