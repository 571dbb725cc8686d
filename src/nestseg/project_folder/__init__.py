"""The files of a painting project, as `train` reads them too. docs/painting.md has the format."""

from nestseg.project_folder.folder import (
    MOST_CHANNEL_FILES,
    CaseRecord,
    ImageChangedError,
    ProjectFolder,
    State,
    checksum,
)
from nestseg.project_folder.layers import Layers
from nestseg.project_folder.run_lengths import Box, RunLengths
from nestseg.project_folder.settings import Link, ProjectSettings

__all__ = [
    "MOST_CHANNEL_FILES",
    "Box",
    "CaseRecord",
    "ImageChangedError",
    "Layers",
    "Link",
    "ProjectFolder",
    "ProjectSettings",
    "RunLengths",
    "State",
    "checksum",
]
