"""The load and save functions of `slicer.util`, implemented with MRML's readers instead of the application's."""

from pathlib import Path

import slicer

from radscore.slicer_ext.mrml.session import suppress_vtk_messages


def loadVolume(filename):
    volume = slicer.modules.volumes.logic().AddArchetypeVolume(str(filename), Path(filename).name.partition(".")[0], 0)
    if volume is None:
        raise RuntimeError(f"Failed to load node from file: {filename}")
    slicer.util.setSliceViewerLayers(background=volume, foreground=None)
    slicer.modules.colors.application.FitSliceToBackground()
    return volume


def loadSegmentation(filename):
    segmentation = slicer.modules.segmentations.logic().LoadSegmentationFromFile(str(filename))
    if segmentation is None:
        raise RuntimeError(f"Failed to load node from file: {filename}")
    return segmentation


def saveScene(filename):
    with suppress_vtk_messages():
        return slicer.mrmlScene.WriteToMRB(str(filename))


def loadScene(filename, properties=None):
    """Load a bundle into the scene. As in Slicer, the scene is cleared first only if `properties` sets "clear"."""
    messages = slicer.vtkMRMLMessageCollection()
    with suppress_vtk_messages():
        if not slicer.mrmlScene.ReadFromMRB(str(filename), bool(properties and properties["clear"]), messages):
            raise RuntimeError(f"Failed to load node from file: {filename}\n{messages.GetAllMessagesAsString()}")
