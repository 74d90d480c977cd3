"""Offscreen rendering with Slicer's slice pipeline and displayable managers."""

import os
from ctypes.util import find_library
from functools import cache

import slicer
import vtk
from vtk.util.numpy_support import vtk_to_numpy

from radscore.slicer_ext.mrml.session import get_main_scene

SIZE = 512
VIEWS = {"Red": "Axial", "Yellow": "Sagittal", "Green": "Coronal"}
MANAGERS = (
    "vtkMRMLSegmentationsDisplayableManager2D",
    "vtkMRMLModelSliceDisplayableManager",
    "vtkMRMLColorLegendDisplayableManager",
)
CAN_RENDER = bool(find_library("EGL_mesa"))  # VTK crashes, rather than fails, without a driver


@cache
def get_slice_logics():
    scene, logics = get_main_scene(), {}
    for name, orientation in VIEWS.items():
        logic = logics[name] = slicer.vtkMRMLSliceLogic()
        logic.SetMRMLApplicationLogic(slicer.modules.colors.application)
        logic.SetMRMLScene(scene)
        node = logic.AddSliceNode(name)
        node.SetDefaultOrientation(orientation)
        node.SetOrientation(orientation)
        logic.ResizeSliceNode(SIZE, SIZE)
        slicer.modules.colors.application.GetSliceLogics().AddItem(logic)
    return logics


@cache
def _get_window(name):
    os.environ.setdefault("VTK_DEFAULT_OPENGL_WINDOW", "vtkEGLRenderWindow")
    window, renderer, interactor = vtk.vtkRenderWindow(), vtk.vtkRenderer(), vtk.vtkGenericRenderWindowInteractor()
    window.SetOffScreenRendering(True)
    window.SetMultiSamples(0)
    window.SetSize(SIZE, SIZE)
    window.AddRenderer(renderer)
    interactor.SetRenderWindow(window)
    mapper, actor = vtk.vtkImageMapper(), vtk.vtkActor2D()
    mapper.SetColorWindow(255)
    mapper.SetColorLevel(127.5)
    actor.SetMapper(mapper)
    actor.GetProperty().SetDisplayLocationToBackground()
    renderer.AddViewProp(actor)
    factory = slicer.vtkMRMLSliceViewDisplayableManagerFactory.GetInstance()
    factory.SetMRMLApplicationLogic(slicer.modules.colors.application)
    for manager in MANAGERS:
        if not factory.IsDisplayableManagerRegistered(manager):
            factory.RegisterDisplayableManager(manager)
    managers = factory.InstantiateDisplayableManagers(renderer)
    managers.SetMRMLDisplayableNode(get_slice_logics()[name].GetSliceNode())
    layers = get_slice_logics()[
        name
    ].GetSliceCompositeNode()  # a new view finds older legends only on a change of layer
    layers.SetInteractionFlags(layers.ForegroundVolumeFlag)
    layers.Modified()
    layers.SetInteractionFlags(0)
    return window, actor, interactor, managers


def render_view(name="Red"):
    """Return a slice view with its outlines and legend as an RGB array, top row first."""
    logic = get_slice_logics()[name]
    window, actor, *_ = _get_window(name)
    actor.SetVisibility(logic.GetImageDataConnection() is not None)
    actor.GetMapper().SetInputConnection(logic.GetImageDataConnection())
    window.Render()
    capture = vtk.vtkWindowToImageFilter()
    capture.SetInput(window)
    capture.ReadFrontBufferOff()
    capture.Update()
    return vtk_to_numpy(capture.GetOutput().GetPointData().GetScalars()).reshape(SIZE, SIZE, -1)[::-1, :, :3].copy()
