"""The spec of the recipe `prompt`, which asks a generative model."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import fmean
from typing import Annotated, Any, ClassVar, Literal, Self
from urllib.parse import urlsplit

from pydantic import Field, field_validator, model_validator

from engine.errors import InputError
from engine.model.source import read_config
from engine.prompting.prompts import DEFAULT_PROMPT, check_template
from engine.run_files import STARTING_MODEL_ROLE
from engine.spec.base import Lineage, Model, T, asks_only_for_test, spells_none
from engine.spec.evaluate import ProbedSpec
from engine.spec.marks import Flag, FreeText, Needs
from engine.spec.reader import Precision
from engine.spec.score import WORDING_SEPARATOR
from engine.workload import DataSize, Workload, count_words_and_punctuation

# A local model that rambles is slow, whereas one behind an endpoint may need room to reason.
_LOCAL_REPLY_TOKENS = 128
_ENDPOINT_REPLY_TOKENS = 1024
_MAX_SHOT_PASSAGE_TOKENS = 200
_GENERATIVE_ARCHITECTURES = ("ForCausalLM", "LMHeadModel", "ForConditionalGeneration")


class PromptSpec(ProbedSpec):
    """Score an LLM, through an OpenAI-compatible API or on this machine."""

    unused_fields: ClassVar[frozenset[str]] = frozenset({"preset"})
    main_fields: ClassVar[frozenset[str]] = frozenset({"shots", "seed"})
    requires_data_to_score: ClassVar[bool] = True
    keeps_weights: ClassVar[bool] = False

    recipe: Literal["prompt"] = "prompt"
    model: Annotated[
        Model, Field(description="The model's name at the endpoint. Without one, a Hugging Face name or a folder.")
    ] = None
    endpoint: Annotated[str | None, Flag("URL")] = Field(
        None,
        description="An OpenAI-compatible API, such as http://localhost:8000/v1. It is sent the data, and the key in "
        "OPENAI_API_KEY.",
    )
    prompt: Annotated[str, Flag("TEMPLATE"), FreeText()] = Field(
        DEFAULT_PROMPT, description="What to ask, with {context} and {question} in it."
    )
    shots: Annotated[int, Flag("N")] = Field(
        0, ge=0, le=1000, description="First show N solved examples of the training data, drawn by the seed."
    )
    train: Annotated[tuple[str, ...], Flag("DATA")] = Field((), description="Data to draw the shots from.")
    seed: Annotated[int, Flag("N"), Needs("shots")] = Field(42, ge=0, lt=2**32, description="Seed for the shots.")
    max_reply_tokens: Annotated[int, Flag("TOKENS")] = Field(
        _LOCAL_REPLY_TOKENS,
        ge=1,
        le=1_000_000,
        description=f"Cut each reply, with its reasoning, at this length. With an endpoint, {_ENDPOINT_REPLY_TOKENS}.",
    )
    no_answer_text: Annotated[str | None, FreeText()] = Field(
        None, description=f'Replies that mean "no answer", besides the usual ones, with {WORDING_SEPARATOR} between.'
    )
    precision: Annotated[Precision, Flag()] = Field("auto", description="Floating-point precision of a local model.")
    concurrency: Annotated[int, Flag("N"), Needs("endpoint")] = Field(
        8, ge=1, le=512, description="How many requests are sent at once."
    )
    timeout: Annotated[float, Flag("SECONDS"), Needs("endpoint")] = Field(
        120.0, gt=0, le=86_400, description="How long to wait for a reply."
    )
    retries: Annotated[int, Needs("endpoint")] = Field(
        4, ge=0, le=100, description="How often a failed request is sent again before the run stops."
    )
    server_version: Annotated[str | None, Needs("endpoint")] = Field(
        None, description="Any label. Change it when the server's model has changed, to reuse none of its replies."
    )

    @classmethod
    def dependent_defaults(cls, fields: Mapping[str, Any]) -> dict[str, Any]:
        """With test data a run needs no val data, and with an endpoint its replies may be longer."""
        defaults = {"val": ()} if asks_only_for_test(fields) else super().dependent_defaults(fields)
        if not spells_none(fields.get("endpoint")):
            return defaults | {"max_reply_tokens": _ENDPOINT_REPLY_TOKENS}
        return defaults

    @field_validator("endpoint")
    @classmethod
    def _normalize_endpoint(cls, typed: str | None) -> str | None:
        """Require a plain address. One with a password or a query could put a key into the run's files."""
        if typed is None:
            return None
        url = urlsplit(typed.strip())
        if url.scheme not in ("http", "https") or not url.hostname or url.port == 0 or not typed.strip().isprintable():
            raise ValueError("give an address such as http://localhost:8000/v1")
        if "@" in url.netloc or url.query or url.fragment:
            raise ValueError("leave out the user, password and query, and put the key in OPENAI_API_KEY")
        path = url.path.rstrip("/").removesuffix("/chat/completions")
        return f"{url.scheme}://{url.netloc.lower()}{path}"

    @field_validator("prompt")
    @classmethod
    def _check_prompt(cls, typed: str) -> str:
        check_template(typed)
        # A shell's quotes and the console's one-line box both pass \n on as two characters.
        return typed if "\n" in typed else typed.replace(r"\n", "\n")

    @model_validator(mode="after")
    def _check_shots(self) -> Self:
        if self.shots and not self.train:
            raise ValueError("shots are drawn from training data. Give --train")
        return self

    @property
    def remote_host(self) -> str | None:
        """The host, with any port, that is sent the data. None for a local model."""
        return urlsplit(self.endpoint).netloc if self.endpoint else None

    @property
    def operational_fields(self) -> tuple[str, ...]:
        return ("concurrency", "timeout", "retries")

    @property
    def excludes_scored_passages(self) -> bool:
        """Shots never come from a passage of the val or test data."""
        return self.shots > 0

    def limit_of(self, split: str) -> int | None:
        """Shots are drawn from all the training data, so that a trial with --limit has the full run's prompts."""
        return None if split == "train" else self.limit

    def uses(self, field: str) -> bool:
        if field == "seed":
            return self.shots > 0
        if field == "precision":
            return self.endpoint is None
        return super().uses(field)

    def inherited_inputs(self, lineage: Lineage[T]) -> dict[str, Sequence[T]]:
        """The model's folder, unless the model is behind an endpoint."""
        return {} if self.endpoint else super().inherited_inputs(lineage)

    def check_parent_count(self, count: int) -> None:
        if count or not self.model:
            raise InputError("The recipe prompt needs --model NAME, and takes no --from.")

    def check_inputs(self, inputs: Mapping[str, Sequence[Path]]) -> None:
        """Raise an InputError unless a local model is one that writes text."""
        for folder in inputs.get(STARTING_MODEL_ROLE, ()):
            config = read_config(folder)
            architectures = [str(name) for name in config.get("architectures") or ()]
            if not any(name.endswith(_GENERATIVE_ARCHITECTURES) for name in architectures):
                raise InputError(f"The model {self.model} does not write text. `rqa run eval` scores a span reader.")

    def workload(self, model: str, sizes: Mapping[str, Mapping[str, DataSize]]) -> Workload:
        """Estimate the tokens of all the prompts. `sizes` is by split and then by data set."""
        template_tokens = count_words_and_punctuation(self.prompt)
        shot_tokens = 0.0
        if self.shots:
            shot_lengths = [
                min(fmean(size.passage_lengths), _MAX_SHOT_PASSAGE_TOKENS) + size.question_length
                for size in sizes["train"].values()
            ]
            shot_tokens = self.shots * (template_tokens + fmean(shot_lengths))

        def count_tokens(split: str) -> int:
            tokens = 0.0
            for size in sizes.get(split, {}).values():
                questions = size.questions * (self.validated_share if split == "val" else 1)
                own_tokens = template_tokens + fmean(size.passage_lengths) + size.question_length
                tokens += min(questions, self.limit or questions) * (shot_tokens + own_tokens)
            return round(tokens)

        val_tokens = count_tokens("val")
        return Workload(model, self.recipe, self.precision, val_tokens, count_tokens("test"), int(val_tokens > 0))
