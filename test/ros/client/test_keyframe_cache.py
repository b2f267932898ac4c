from keepsake_ros.ros.client.keyframe_cache import MOST_HELD, KeyframeCache


def test_a_full_cache_lets_go_of_the_keyframes_that_were_unused_longest():
    cache = KeyframeCache()
    cache.update("memory", dict.fromkeys(range(MOST_HELD)), gone=[])
    cache.update("memory", dict.fromkeys([0, MOST_HELD, MOST_HELD + 1]), gone=[7])
    assert cache.held().keyframes.keys() == set(range(MOST_HELD + 2)) - {1, 7}
