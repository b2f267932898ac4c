import numpy as np
from support import camera

from keepsake_ros import Memory
from keepsake_ros.pictures.answers import HOLE_COLOURS, Answer, draw_answer
from keepsake_ros.pictures.sheets import BACKGROUND

RED, BLUE = (200, 0, 0), (0, 0, 200)


def colour_at(picture, row, column, across=0.5):
    return tuple(picture[26 + 196 * row + 96, 260 * column + int(256 * across)].tolist())


def red_ahead_and_blue_behind():
    memory = Memory(encoder="none")
    images = np.broadcast_to(np.uint8([RED, BLUE])[:, None, None], (2, 24, 32, 3)).copy()
    memory.update([camera(), camera(yaw=180)], images, np.eye(2))
    return memory, images


def test_each_row_has_the_rendered_target_with_its_holes_and_then_its_keyframes():
    memory, _ = red_ahead_and_blue_behind()
    poses = np.array([camera(yaw=180), camera(yaw=45), camera(x=900, yaw=90)])
    picture = draw_answer(Answer(memory.retrieve(poses, k=2), poses))
    assert picture.shape == (26 + 3 * 196, 3 * 260, 3)
    assert [colour_at(picture, 0, column) for column in range(3)] == [BLUE, BLUE, BACKGROUND]
    # Turned to the left, so that only the right half is known.
    assert colour_at(picture, 1, 0, across=0.75) == colour_at(picture, 1, 1) == RED
    assert list(colour_at(picture, 1, 0, across=0.25)) in HOLE_COLOURS.tolist()
    assert [colour_at(picture, 2, column) for column in range(3)] == [BACKGROUND] * 3


def test_a_long_query_shows_its_first_and_last_targets():
    memory, _ = red_ahead_and_blue_behind()
    poses = np.array([camera()] + [camera(x=900)] * 74 + [camera(yaw=180)])
    picture = draw_answer(Answer(memory.retrieve(poses), poses))
    assert [colour_at(picture, row, 0) for row in range(4)] == [RED, BACKGROUND, BACKGROUND, BLUE]


def test_a_query_by_image_shows_that_image():
    memory, images = red_ahead_and_blue_behind()
    hits = memory.retrieve_by_image(features=[[0.0, 1.0]])
    picture = draw_answer(Answer(hits, images=images[:1]))
    assert [colour_at(picture, 0, column) for column in range(2)] == [RED, BLUE]
