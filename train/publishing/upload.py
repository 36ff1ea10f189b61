"""The repository that a model goes to."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from huggingface_hub import CommitOperationAdd, HfApi, get_token
from huggingface_hub.errors import HFValidationError, RepositoryNotFoundError

from ivcot_core.errors import IVCoTError
from ivcot_core.loading.locate import CHECKPOINT_FILE, FILE_SUFFIXES
from ivcot_core.loading.sources import advice_for, http_status, is_hub_id

_CARD_FILE = "README.md"


@dataclass(frozen=True)
class Destination:
    hub_id: str
    public: bool

    def __post_init__(self) -> None:
        if not is_hub_id(self.hub_id) or self.hub_id.lower().endswith(FILE_SUFFIXES):
            raise IVCoTError(f"--to needs a hub id such as your-name/my-plans, not {self.hub_id!r}.")

    def check(self, overwrite: bool) -> None:
        """A repository that exists must be as visible as was asked for, and keeps its files unless told otherwise."""
        with self._hub() as hub:
            try:
                found = hub.model_info(self.hub_id)
            except RepositoryNotFoundError:
                return
        if found.private and self.public:
            raise IVCoTError(f"{self.hub_id} is private. Leave out --public, or make it public in its settings first.")
        if not found.private and not self.public:
            raise IVCoTError(f"{self.hub_id} is public. Add --public to publish there, or choose another name.")
        taken = sorted({CHECKPOINT_FILE, _CARD_FILE} & {file.rfilename for file in found.siblings or ()})
        if taken and not overwrite:
            raise IVCoTError(
                f"{self.hub_id} already has {' and '.join(taken)}. Choose another name, or add --overwrite."
            )

    def can_refer_to(self, base: str) -> bool:
        """Whether this repository's readers will still find that model after the upload."""
        if base.lower() == self.hub_id.lower():
            return False
        if not (self.public and is_hub_id(base)):
            return True
        with self._hub(anonymous=True) as hub:
            return hub.repo_exists(base)

    def upload(self, checkpoint: Path, card: str) -> str:
        """Both files arrive in one commit, or neither does. Returns the repository's address."""
        files = [CommitOperationAdd(CHECKPOINT_FILE, checkpoint), CommitOperationAdd(_CARD_FILE, card.encode())]
        with self._hub() as hub:
            address = hub.create_repo(self.hub_id, private=not self.public, exist_ok=True)
            hub.create_commit(self.hub_id, files, commit_message="Upload the checkpoint and its card")
        return str(address)

    @contextmanager
    def _hub(self, anonymous: bool = False) -> Iterator[HfApi]:
        if not (anonymous or get_token()):
            raise IVCoTError("Publishing needs a token that may write. Run `hf auth login`, or set HF_TOKEN.")
        try:
            yield HfApi(token=False if anonymous else get_token())
        except HFValidationError as error:
            raise IVCoTError(f"The hub does not allow the name {self.hub_id}. {error}") from error
        except Exception as error:  # the hub client's errors share no narrower base across its versions
            if not (status := http_status(error)):
                raise IVCoTError(f"Could not publish {self.hub_id} ({error}). Check the connection.") from error
            advice = advice_for(status, "Check the name, and run `hf auth login` with a token that may write to it")
            reason = f": {said}" if (said := getattr(error, "server_message", None)) else ""
            raise IVCoTError(f"The hub refused to publish {self.hub_id} (HTTP {status}{reason}). {advice}.") from error
