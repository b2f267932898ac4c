"""Answers questions about the bank. Each reply comes from one version of it."""

from collections.abc import Callable
from typing import Any

from keepsake_ros.errors import InputError
from keepsake_ros.geometry import Floats
from keepsake_ros.intake.ledger import Report
from keepsake_ros.limits import MAX_TARGETS
from keepsake_ros.msg import Query, Retrieval
from keepsake_ros.ros import qos
from keepsake_ros.ros.branches import Branches
from keepsake_ros.ros.convert import intrinsics_from, keyframe_message, poses_from
from keepsake_ros.ros.entities import Entities
from keepsake_ros.ros.status import StaleError, describe
from keepsake_ros.srv import GetKeyframes, Retrieve


class Queries:
    def __init__(
        self,
        entities: Entities,
        branches: Branches,
        header: Callable[[], Any],
        accept: Callable[[Any], Floats | None],
        report: Report,
    ) -> None:
        self._branches, self._header, self._accept, self._report = branches, header, accept, report
        self._memory = branches.memory_for("")
        self.answered = 0
        replies = entities.publisher(Retrieval, "~/retrievals", qos.REPLIES)
        entities.subscribe(
            Query, "~/queries", qos.REQUESTS, lambda q: replies.publish(self._answer(q))
        )
        entities.serve(Retrieve, "~/retrieve", self._retrieve)
        entities.serve(GetKeyframes, "~/get_keyframes", self._get_keyframes)

    def _retrieve(self, request: Any, reply: Any) -> Any:
        reply.retrieval = self._answer(request.query)
        return reply

    def _answer(self, query: Any) -> Any:
        memory = self._memory
        reply = Retrieval(header=self._header(), instance=memory.instance)
        reply.request_id, reply.version = query.request_id, memory.bank.version
        try:
            memory = self._branches.memory_for(query.branch)
            reply.instance = memory.instance
            if len(query.poses) > MAX_TARGETS:
                raise InputError(f"a query takes at most {MAX_TARGETS} poses")
            intrinsics = intrinsics_from(query.intrinsics)
            hits = memory.retrieve(
                poses_from(query.poses, self._accept(query.header)),
                query.k,
                query.rule or None,
                intrinsics=intrinsics if any(intrinsics) else None,
                exclude=query.exclude_ids or None,
                origin=query.origin or None,
                joint=query.joint,
            )
            held = set(query.held_ids if query.held_instance == memory.instance else ())
            reply.keyframes = [
                keyframe_message(keyframe, with_pixels=not (query.omit_images or id in held))
                for id, keyframe in hits.keyframes.items()
            ]
        except Exception as error:
            return self._refused(reply, error)
        reply.version, reply.k = hits.version, query.k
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
            reply.instance, reply.version = memory.instance, bank.version
            if request.instance not in ("", memory.instance):
                raise StaleError(request.instance, memory.instance)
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
