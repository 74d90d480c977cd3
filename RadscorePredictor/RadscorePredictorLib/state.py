"""The panel's selections, stored in the module's parameter node so that they are saved with the scene."""

from typing import Any

import slicer

from radscore.slicer_ext.mrml.session import Node

VERSION = "1"


class _TextParameter:
    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    def __get__(self, state: "PredictorState", owner: type) -> str:
        return state.node.GetParameter(self.name)

    def __set__(self, state: "PredictorState", value: str) -> None:
        state.node.SetParameter(self.name, value)


class _ReferenceParameter:
    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    def __get__(self, state: "PredictorState", owner: type) -> Node | None:
        node = state.node.GetNodeReference(self.name)
        return node if node and slicer.mrmlScene.IsNodePresent(node) else None

    def __set__(self, state: "PredictorState", node: Node | None) -> None:
        state.node.SetNodeReferenceID(self.name, node.GetID() if node else None)


class PredictorState:
    """The predictor's selections. Attribute names are parameter node keys, and therefore part of the scene format."""

    # the complete file content, so that the scene does not depend on a local signature file
    signature = _TextParameter()
    volume = _ReferenceParameter()
    segmentation = _ReferenceParameter()
    segment = _TextParameter()
    brain_segment = _TextParameter()
    feature = _TextParameter()
    opacity = _TextParameter()

    def __init__(self, logic: Any) -> None:
        self._logic = logic

    @property
    def node(self) -> Node:
        """The parameter node. It is not cached, because closing or loading a scene resets or replaces it."""
        node = self._logic.getParameterNode()
        if not node.GetParameter("version"):
            node.SetParameter("version", VERSION)
        return node
