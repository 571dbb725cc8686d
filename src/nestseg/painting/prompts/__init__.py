"""The click and box tools: SAM 2.1, with what the accepted masks have taught. Nothing here writes to disk."""

from nestseg.painting.prompts.prompt import Answer, Prompt
from nestseg.painting.prompts.prompter import Prompter

__all__ = ["Answer", "Prompt", "Prompter"]
