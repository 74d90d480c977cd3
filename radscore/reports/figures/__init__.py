"""The figures, drawn with matplotlib without pyplot. Each `draw_` function returns a `Figure`."""
