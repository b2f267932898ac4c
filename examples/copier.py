"""The smallest generator: it repeats the best keyframe.

./run keepsake simulate --generator examples.copier:Copier
"""


class Copier:
    def generate(self, prompt):
        hits = prompt.hits
        return [
            hits.keyframe(target).image if found else prompt.previous
            for target, found in enumerate(hits.found[:, 0])
        ]
