"""The keys under `middleware:`. docs/agent.md describes them."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, IPvAnyNetwork, model_validator

from sika.config.section import MIB, Count, Name, Plugin, Seconds, Section


def _host_pattern(text: str) -> str:
    if not re.fullmatch(r"(\*\.)?[\w-]+(\.[\w-]+)*(:\d+)?", text := text.strip().lower(), re.ASCII):
        raise ValueError(
            "expected a host such as example.com, *.example.com or example.com:8443, with no https://"
        )
    return text


_HostPattern = Annotated[str, AfterValidator(_host_pattern)]
_OneOrMany = BeforeValidator(lambda value: value if isinstance(value, list) else [value])


class Switch(Section):
    """A section that can be turned off. `name: false` is short for `name: {enabled: false}`."""

    enabled: bool = True

    @model_validator(mode="before")
    @classmethod
    def _bare_switch(cls, data: Any) -> Any:
        return {"enabled": data} if isinstance(data, bool | str) else data


class UploadSettings(Switch):
    max_files: Count = 10
    max_file_size: Count = 50 * MIB
    max_total_size: Count = 100 * MIB
    auto_convert_documents: bool = True
    convert_timeout_seconds: Seconds = 120
    convert_memory_bytes: Count = 2048 * MIB


class SandboxSettings(Switch):
    backend: Literal["bubblewrap", "container", "host"] = "bubblewrap"
    container_engine: Name = "docker"
    container_image: Annotated[str, Field(pattern=r"^\w\S*$")] = "sika"
    allow_host_bash: bool = False
    allow_network: bool = False
    allowed_hosts: Annotated[list[_HostPattern], _OneOrMany] = []
    allowed_networks: Annotated[list[IPvAnyNetwork], _OneOrMany] = []
    python_tool: bool | None = None
    interpreter_idle_seconds: Seconds = 900
    max_idle_interpreters: Count = 16
    max_idle_memory_bytes: Count = 4096 * MIB
    python: Name | None = None
    environment: dict[str, str] = {}
    bash_command_timeout: Seconds = 600
    bash_output_max_chars: Count = 200_000
    read_file_output_max_chars: Count = 50_000
    max_output_bytes: Count = 20 * MIB
    max_memory_bytes: Count = 2048 * MIB
    max_processes: Count = 128
    max_disk_bytes: Count = 2048 * MIB
    max_tmp_bytes: Count = 256 * MIB
    max_concurrent: Count = 8


class Amount(Section):
    """A length of conversation: in tokens, in messages, or as a fraction of the model's window."""

    type: Literal["tokens", "messages", "fraction"]
    value: float = Field(gt=0, allow_inf_nan=False)

    @model_validator(mode="after")
    def _fraction_of_one(self) -> Self:
        if self.type == "fraction" and self.value > 1:
            raise ValueError("a fraction is at most 1")
        return self


class SummarizationSettings(Switch):
    model_name: Name | None = None
    trigger: Annotated[list[Amount], _OneOrMany] = [Amount(type="fraction", value=0.8)]
    keep: Amount = Amount(type="messages", value=20)
    summary_prompt: Name | None = None


class TitleSettings(Switch):
    model_name: Name | None = None
    max_words: Count = 6
    max_chars: Count = 60
    prompt_template: Name | None = None


class DelegationSettings(Switch):
    max_concurrent: Count = 3
    max_total: Count = 20
    timeout_seconds: Seconds = 1800


class ApprovalSettings(Section):
    tools: Annotated[list[Name], _OneOrMany] = []


class LoopSettings(Switch):
    warn_threshold: int = Field(default=3, ge=2)
    hard_limit: int = Field(default=5, ge=2)


class ToolOutputSettings(Switch):
    max_chars: int = Field(default=12_000, ge=500)


class RetrySettings(Switch):
    max_attempts: int = Field(default=3, ge=1, le=20)
    first_delay_seconds: float = Field(default=1, ge=0, le=600)


class CustomMiddlewareSettings(Plugin):
    use: Name
    enabled: bool = True


class MiddlewareSettings(Section):
    thread_data: Switch = Switch()
    uploads: UploadSettings = UploadSettings()
    sandbox: SandboxSettings = SandboxSettings()
    summarization: SummarizationSettings = SummarizationSettings()
    title: TitleSettings = TitleSettings()
    todo_list: Switch = Switch()
    view_image: Switch = Switch()
    clarification: Switch = Switch()
    scheduling: Switch = Switch()
    delegation: DelegationSettings = DelegationSettings()
    approval: ApprovalSettings = ApprovalSettings()
    custom: list[CustomMiddlewareSettings] = []
    loop_detection: LoopSettings = LoopSettings()
    tool_output: ToolOutputSettings = ToolOutputSettings()
    model_retry: RetrySettings = RetrySettings()
