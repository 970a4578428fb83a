"""Pointer actions on the Embeddings plot."""

READ_CENTERS = """(points) => points.map((point) => {
  const { e, f } = point.getScreenCTM();
  return [e, f];
})"""


def get_centers(page):
    """Return the viewport coordinates of each mark."""
    page.locator("#embeddings-plot").scroll_into_view_if_needed()
    return list(map(tuple, page.locator("#embeddings-plot .scatterlayer .point").evaluate_all(READ_CENTERS)))


def select_left_half(page):
    """Draw a lasso around the left half of the plot, and return the number of marks in it."""
    centers, area = get_centers(page), page.locator("#embeddings-plot .nsewdrag").bounding_box()
    left, top, middle, bottom = area["x"] + 2, area["y"] + 2, area["x"] + area["width"] / 2, area["y"] + area["height"]
    page.mouse.move(middle, top)
    page.mouse.down()
    for corner in ((left, top), (left, bottom), (middle, bottom), (middle, top + 9)):
        page.mouse.move(*corner, steps=2)
    page.mouse.up()
    return sum(x < middle for x, _ in centers)
