"""The base class of the add-on's panels, and widgets for wrapped text and images."""

import textwrap
from collections.abc import Iterable
from typing import Any

import bpy
import bpy.utils.previews
import numpy as np
from PIL import Image

# Blender lays out panels in units of 20 pixels at a UI scale of 1.
_PIXELS_PER_UNIT = 20
_MARGIN_UNITS = 2.6
_MIN_WIDTH_UNITS = 5
_CHARACTERS_PER_UNIT = 3.1


class Panel(bpy.types.Panel):
    """A panel in the PetTrack tab of the 3D viewport's sidebar."""

    bl_space_type, bl_region_type, bl_category = "VIEW_3D", "UI", "PetTrack"

    def get_form_layout(self) -> Any:
        """Return the layout, with labels on the left and values on the right."""
        self.layout.use_property_split = True
        self.layout.use_property_decorate = False
        return self.layout


def _get_width_units(context: Any) -> float:
    unit_pixels = _PIXELS_PER_UNIT * (context.preferences.system.ui_scale or 1)
    return max(context.region.width / unit_pixels - _MARGIN_UNITS, _MIN_WIDTH_UNITS)


def draw_wrapped_text(layout: Any, context: Any, lines: Iterable[str], alert: bool = False) -> None:
    """Draw ``lines`` wrapped to the sidebar's width, in the warning colour if ``alert``."""
    column = layout.column(align=True)
    column.alert = alert
    column.scale_y = 0.8
    for line in "\n".join(lines).splitlines():
        for text in textwrap.wrap(line, int(_get_width_units(context) * _CHARACTERS_PER_UNIT)):
            column.label(text=text, translate=False)


class SidebarImage:
    """A square image, stored as a preview icon so that it is not saved in the .blend file."""

    def __init__(self, image: Image.Image) -> None:
        self._collection = bpy.utils.previews.new()
        self.preview = self._collection.new("image")
        self.preview.image_size = image.size
        pixels = np.asarray(image.convert("RGBa"))[::-1].copy()
        self.preview.image_pixels.foreach_set(pixels.view(np.int32).ravel())

    def draw(self, layout: Any, context: Any) -> None:
        """Draw the image in ``layout``, as wide as the sidebar."""
        layout.template_icon(self.preview.icon_id, scale=_get_width_units(context))

    def close(self) -> None:
        """Free the preview icon."""
        bpy.utils.previews.remove(self._collection)
