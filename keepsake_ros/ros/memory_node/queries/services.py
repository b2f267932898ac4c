"""Answers questions about the bank. Each reply comes from one version of it.

The executor's thread also takes the camera's frames, so it answers only what is quick. The rest
goes to one of two lanes, so that a generator's usual query never waits behind a very long one.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

from keepsake_ros.errors import InputError
from keepsake_ros.geometry.poses import Floats
from keepsake_ros.intake.frame_counts import Report
from keepsake_ros.intake.images import open_raw
from keepsake_ros.memory.memory import Memory
from keepsake_ros.msg import Query, Retrieval
from keepsake_ros.pictures.answers import Answer
from keepsake_ros.retrieval.hits import Hits
from keepsake_ros.retrieval.work import check_render_work, check_work, work_of
from keepsake_ros.ros.convert import fill, keyframe_messages
from keepsake_ros.ros.memory_node.branches import Branches
from keepsake_ros.ros.memory_node.deferred import Deferred
from keepsake_ros.ros.memory_node.queries import replies
from keepsake_ros.ros.memory_node.queries.lanes import Lane
from keepsake_ros.ros.memory_node.queries.mounting import Mountings
from keepsake_ros.ros.memory_node.queries.replies import Shipment
from keepsake_ros.ros.memory_node.queries.targets import Targets
from keepsake_ros.ros.memory_node.worker import Worker
from keepsake_ros.ros.resources import RosResources
from keepsake_ros.ros.status import describe, require_instance
from keepsake_ros.settings.own_code import is_import_path, refuse_import_path
from keepsake_ros.srv import CameraPoses, GetKeyframes, Render, Retrieve, RetrieveByImage

ResultT = TypeVar("ResultT")

# Up to these, the executor's thread does it in a few milliseconds.
_QUICK_WORK = 1 << 13
_QUICK_TARGETS = 8
_QUICK_BYTES = 16_000_000
# Beyond these it takes more than a tenth of a second or so. The last is in pixels x k.
_LONG_WORK = 1 << 19
_LONG_TARGETS = 256
_LONG_RENDER = 1 << 23
# Beyond these a query is answered with BUSY.
_MOST_SHORT_QUERIES = 1024
_MOST_LONG_QUERIES = 8


class Queries:
    def __init__(
        self,
        resources: RosResources,
        deferred: Deferred,
        worker: Worker,
        branches: Branches,
        header: Callable[[], Any],
        accept: Callable[[Any], Floats | None],
        report: Report,
        mountings: Mountings,
        on_answer: Callable[[Answer], None] = lambda answer: None,
    ) -> None:
        """`accept` takes a request's header, and gives its transform to the world or raises."""
        self._deferred = deferred
        self._worker = worker
        self._branches = branches
        self._header = header
        self._accept = accept
        self._report = report
        self._mountings = mountings
        self._on_answer = on_answer
        self.answered = 0
        self._short = Lane(deferred, "short", _MOST_SHORT_QUERIES)
        self._long = Lane(deferred, "long", _MOST_LONG_QUERIES)
        resources.callback(self._short.close)
        resources.callback(self._long.close)

        deferred.serve_topics(Query, "~/queries", Retrieval, "~/retrievals", self._retrieval)
        deferred.serve(Retrieve, "~/retrieve", self._retrieve)
        deferred.serve(RetrieveByImage, "~/retrieve_by_image", self._retrieve_by_image)
        deferred.serve(Render, "~/render", self._render)
        deferred.serve(CameraPoses, "~/camera_poses", self._camera_poses)
        # Last, since a client takes its answer to mean that the others are there.
        deferred.serve(GetKeyframes, "~/get_keyframes", self._get_keyframes)

    async def _retrieve(self, request: Any, response: Any) -> Any:
        response.retrieval = await self._retrieval(request.query)
        return response

    async def _retrieval(self, query: Any) -> Any:
        reply = self._begun(Retrieval(request_id=query.request_id))
        try:
            memory, targets = self._asked(query)
            rule = query.rule or memory.settings.rule
            check_work(targets.count, query.k, len(memory), rule)
            replies.check_entries(targets.count, query.k)
            work = work_of(targets.count, query.k, len(memory), rule)
            # Nothing is known of the speed of a user's own rule.
            is_quick = work <= _QUICK_WORK and not is_import_path(rule)
            lane = self._lane_for(targets, is_quick=is_quick, is_long=work > _LONG_WORK)
            answer = await _run(lane, partial(_retrieve_into, reply, memory, targets))
            await self._add_keyframes(reply, query, memory, answer.hits)
            self._finish(reply, answer, targets.advice)
            return reply
        except Exception as error:
            return self._refused(Retrieval(request_id=query.request_id), error)

    async def _retrieve_by_image(self, request: Any, response: Any) -> Any:
        query = request.query
        reply = self._begun(Retrieval(request_id=query.request_id))
        try:
            self._accept(reply.header)
            memory = self._memory_asked(query)
            replies.check_entries(len(request.images), query.k)

            def search() -> Answer:
                images = [open_raw(image).decode() for image in request.images]
                hits = memory.retrieve_by_image(images, query.k, **_filters(query))
                replies.fill_hits(reply, hits)
                return Answer(hits, images=images)

            nbytes = sum(len(image.data) for image in request.images)
            encoding = self._worker.submit(search, len(request.images), nbytes)
            answer = await self._deferred.result(encoding)
            await self._add_keyframes(reply, query, memory, answer.hits)
            self._finish(reply, answer)
        except Exception as error:
            reply = self._refused(Retrieval(request_id=query.request_id), error)
        response.retrieval = reply
        return response

    async def _render(self, request: Any, reply: Any) -> Any:
        query = request.query
        self._begun(reply)
        try:
            memory, targets = self._asked(query)
            rule = memory.settings.rule
            if query.rule not in ("", rule):
                raise InputError(f"a render uses the node's rule, which is {rule}")
            width, height = targets.size(memory.bank, memory.settings)
            check_work(targets.count, query.k, len(memory), rule)
            check_render_work(targets.count, width, height, query.k)
            pixels = targets.count * width * height
            replies.check_rendered_size(pixels)
            is_long = pixels * query.k > _LONG_RENDER or (
                work_of(targets.count, query.k, len(memory), rule) > _LONG_WORK
            )
            lane = self._lane_for(targets, is_quick=False, is_long=is_long)
            answer = await _run(lane, partial(_render_into, reply, memory, targets))
            self._finish(reply, answer, targets.advice)
            return reply
        except Exception as error:
            return self._refused(Render.Response(), error)

    async def _camera_poses(self, request: Any, reply: Any) -> Any:
        reply.header = self._header()
        try:
            _, targets = self._asked(request.query)
            lane = self._lane_for(targets, is_quick=True, is_long=False)
            fill(reply.pose_matrices, await _run(lane, targets.poses))
            reply.status.message = targets.advice
        except Exception as error:
            reply.status = self._status_of(error)
        return reply

    async def _get_keyframes(self, request: Any, reply: Any) -> Any:
        self._begun(reply)
        try:
            self._accept(reply.header)
            replies.check_id_lists(request.ids, request.held_ids)
            memory = self._branches.memory_for(request.branch)
            bank = memory.bank
            reply.instance = bank.instance
            reply.version = bank.version
            require_instance(request.instance, bank.instance)
            if request.recent:
                keyframes = bank.recent(memory.settings.recent_frames)
            elif request.ids:
                ids = dict.fromkeys(request.ids)
                keyframes = [bank[id] for id in ids if id in bank]
                reply.missing = [id for id in ids if id not in bank]
            else:
                keyframes = list(bank.keyframes)
            await self._ship(reply, Shipment.of(keyframes, bank.instance, request, bank))
        except Exception as error:
            reply.status = self._status_of(error)
        return reply

    def _begun(self, reply: Any) -> Any:
        """With what a refusal carries too."""
        bank = self._branches.memory.bank
        reply.header = self._header()
        reply.instance = bank.instance
        reply.version = bank.version
        return reply

    def _asked(self, query: Any) -> tuple[Memory, Targets]:
        to_world = self._accept(query.header)
        memory = self._memory_asked(query)
        return memory, Targets.of(query, to_world, memory.bank, self._mountings)

    def _memory_asked(self, query: Any) -> Memory:
        refuse_import_path(query.rule, "rule", allowed=self._branches.memory.settings.rule)
        replies.check_id_lists(query.exclude_ids, query.held_ids)
        return self._branches.memory_for(query.branch)

    def _lane_for(self, targets: Targets, *, is_quick: bool, is_long: bool) -> Lane | None:
        """None stands for the executor's own thread. Each pose costs time, whatever the bank."""
        if is_long or targets.count > _LONG_TARGETS:
            return self._long
        return None if is_quick and targets.count <= _QUICK_TARGETS else self._short

    async def _add_keyframes(self, reply: Any, query: Any, memory: Memory, hits: Hits) -> None:
        keyframes = list(hits.keyframes.values())
        await self._ship(reply, Shipment.of(keyframes, hits.instance, query, memory.bank))

    async def _ship(self, reply: Any, shipment: Shipment) -> None:
        lane = None if shipment.effort <= _QUICK_BYTES else self._short
        build = partial(keyframe_messages, shipment.keyframes, shipment.held)
        reply.keyframes = await _run(lane, build)
        reply.gone_ids = shipment.gone

    def _finish(self, reply: Any, answer: Answer, advice: str = "") -> None:
        if advice and not answer.hits.keyframes:
            reply.status.message = advice
            self._report("bad_query", advice)
        self.answered += 1
        self._on_answer(answer)

    def _refused(self, empty_reply: Any, error: Exception) -> Any:
        empty_reply.status = self._status_of(error)
        return self._begun(empty_reply)

    def _status_of(self, error: Exception) -> Any:
        status, reason = describe(error)
        self._report(reason if reason == "failed" else "bad_query", status.message)
        return status


async def _run(lane: Lane | None, job: Callable[[], ResultT]) -> ResultT:
    return job() if lane is None else await lane.run(job)


def _retrieve_into(reply: Any, memory: Memory, targets: Targets) -> Answer:
    query = targets.query
    poses = targets.poses()
    intrinsics = targets.intrinsics()
    hits = memory.retrieve(
        poses,
        query.k,
        query.rule or None,
        intrinsics=intrinsics,
        joint=query.joint,
        **_filters(query),
    )
    replies.fill_hits(reply, hits)
    return Answer(hits, poses, intrinsics[0] if intrinsics else None)


def _render_into(reply: Any, memory: Memory, targets: Targets) -> Answer:
    query = targets.query
    poses = targets.poses()
    intrinsics = targets.intrinsics()
    rendered = memory.render(poses, intrinsics, k=query.k, joint=query.joint, **_filters(query))
    assert rendered.hits is not None
    reply.instance = rendered.hits.instance
    reply.version = rendered.hits.version
    reply.images, reply.masks, reply.depths = replies.rendered_messages(rendered)
    return Answer(rendered.hits, poses, intrinsics[0] if intrinsics else None)


def _filters(query: Any) -> dict[str, Any]:
    return {
        "exclude": query.exclude_ids or None,
        "origin": query.origin or None,
        "skip_recent": query.skip_recent,
    }
