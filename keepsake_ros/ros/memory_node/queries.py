"""Answers questions about the bank. Each reply comes from one version of it."""

from collections.abc import Callable
from typing import Any

from keepsake_ros.errors import InputError
from keepsake_ros.geometry.poses import Floats
from keepsake_ros.intake.frame_counts import Report
from keepsake_ros.intake.images import open_raw
from keepsake_ros.limits import MAX_TARGETS
from keepsake_ros.msg import Query, Retrieval
from keepsake_ros.retrieval.hits import Hits
from keepsake_ros.ros import qos
from keepsake_ros.ros.convert import intrinsics_from, keyframe_message, poses_from
from keepsake_ros.ros.memory_node.branches import Branches
from keepsake_ros.ros.memory_node.deferred import Deferred
from keepsake_ros.ros.memory_node.worker import Worker
from keepsake_ros.ros.resources import RosResources
from keepsake_ros.ros.status import describe, require_instance
from keepsake_ros.srv import GetKeyframes, Retrieve, RetrieveByImage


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
    ) -> None:
        self._branches, self._header, self._accept, self._report = branches, header, accept, report
        self._memory = branches.memory_for("")
        self._deferred, self._worker = deferred, worker
        self.answered = 0
        replies = resources.publisher(Retrieval, "~/retrievals", qos.REPLIES)
        resources.subscribe(
            Query, "~/queries", qos.REQUESTS, lambda q: replies.publish(self._answer(q))
        )
        resources.serve(Retrieve, "~/retrieve", self._retrieve)
        deferred.serve(RetrieveByImage, "~/retrieve_by_image", self._retrieve_by_image)
        resources.serve(GetKeyframes, "~/get_keyframes", self._get_keyframes)

    def _retrieve(self, request: Any, reply: Any) -> Any:
        reply.retrieval = self._answer(request.query)
        return reply

    def _answer(self, query: Any) -> Any:
        reply = self._reply_to(query)
        try:
            if len(query.poses) > MAX_TARGETS:
                raise InputError(f"a query takes at most {MAX_TARGETS} poses")
            memory, intrinsics = (
                self._branches.memory_for(query.branch),
                intrinsics_from(query.intrinsics),
            )
            hits = memory.retrieve(
                poses_from(query.poses, self._accept(query.header)),
                query.k,
                query.rule or None,
                intrinsics=intrinsics if any(intrinsics) else None,
                joint=query.joint,
                **_filters(query),
            )
            return self._filled(reply, query, hits)
        except Exception as error:
            return self._refused(reply, error)

    async def _retrieve_by_image(self, request: Any, response: Any) -> Any:
        query = request.query
        reply = response.retrieval = self._reply_to(query)
        try:
            self._accept(reply.header)
            memory = self._branches.memory_for(query.branch)

            def search() -> Hits:
                images = [open_raw(image).decode() for image in request.images]
                return memory.retrieve_by_image(images, query.k, **_filters(query))

            load = len(request.images), sum(len(image.data) for image in request.images)
            hits = await self._deferred.result(self._worker.submit(search, *load))
            self._filled(reply, query, hits)
        except Exception as error:
            self._refused(reply, error)
        return response

    def _reply_to(self, query: Any) -> Any:
        reply = Retrieval(header=self._header(), instance=self._memory.instance)
        reply.request_id, reply.version = query.request_id, self._memory.bank.version
        return reply

    def _filled(self, reply: Any, query: Any, hits: Hits) -> Any:
        held = set(query.held_ids if query.held_instance == hits.instance else ())
        reply.keyframes = [
            keyframe_message(keyframe, with_pixels=not (query.omit_images or id in held))
            for id, keyframe in hits.keyframes.items()
        ]
        reply.instance, reply.version, reply.k = hits.instance, hits.version, query.k
        reply.ids, reply.scores = hits.ids.ravel().tolist(), hits.scores.ravel().tolist()
        reply.found = hits.found.ravel().tolist()
        self.answered += 1
        return reply

    def _get_keyframes(self, request: Any, reply: Any) -> Any:
        reply.header, reply.instance = self._header(), self._memory.instance
        try:
            self._accept(reply.header)
            memory = self._branches.memory_for(request.branch)
            bank = memory.bank
            reply.instance, reply.version = bank.instance, bank.version
            require_instance(request.instance, bank.instance)
            ids = list(dict.fromkeys(request.ids)) or bank.ids.tolist()
            pixels = not request.omit_images
            reply.keyframes = [
                keyframe_message(bank[i], with_pixels=pixels) for i in ids if i in bank
            ]
            reply.missing = [id for id in ids if id not in bank]
        except Exception as error:
            return self._refused(reply, error)
        return reply

    def _refused(self, reply: Any, error: Exception) -> Any:
        reply.status, reason = describe(error)
        self._report(reason if reason == "failed" else "bad_query", reply.status.message)
        return reply


def _filters(query: Any) -> dict[str, Any]:
    return {"exclude": query.exclude_ids or None, "origin": query.origin or None}
