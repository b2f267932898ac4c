# A pinhole camera, in pixels. All zeros means "not given".
float64 fx
float64 fy
float64 cx
float64 cy
# The size that the numbers above refer to. Zero: the image's own, or without an image, 2*cx by 2*cy.
uint32 width
uint32 height
