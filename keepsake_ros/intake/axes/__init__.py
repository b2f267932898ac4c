"""The axes that a camera's frame may have, and changing them for frames already taken."""
