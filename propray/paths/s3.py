"""Wraps S3 objects in the part of pathlib that propray uses. boto3 finds the endpoint and credentials."""

import functools
import io
import os
import posixpath
import time
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import IO, Any

from propray.errors import ConfigError, ProprayError

_ATTEMPTS = 4
# boto3 itself backs off from throttling and server errors, but not from these. A HEAD reply has no
# body, so there an expired token is a bare 400.
_RETRY_WITH_NEW_CLIENT = (
    "ExpiredToken",
    "ExpiredTokenException",
    "TokenRefreshRequired",
    "400",
    "ConditionalRequestConflict",
)
_DENIED = ("403", "AccessDenied", "InvalidAccessKeyId", "SignatureDoesNotMatch", "InvalidToken")
_NO_SIGNING, _REQUEST_PAYER = "AWS_NO_SIGN_REQUEST", "AWS_REQUEST_PAYER"
"""The variables with which GDAL and others spell the AWS CLI's `--no-sign-request` and `--request-payer`."""
_PUBLIC_BUCKETS = "PROPRAY_PUBLIC_BUCKETS"


def access_settings() -> dict[str, str]:
    """Return the variables that say which buckets are public or charge the requester. None is a secret."""
    names = (_NO_SIGNING, _REQUEST_PAYER, _PUBLIC_BUCKETS)
    return {name: os.environ[name] for name in names if os.environ.get(name)}


def is_public(bucket: str) -> bool:
    """Return whether the user has asked for unsigned requests, to this bucket or to all."""
    listed = [name.strip().removeprefix("s3://") for name in os.environ.get(_PUBLIC_BUCKETS, "").split(",")]
    return bucket in listed or os.environ.get(_NO_SIGNING, "").lower() in ("1", "on", "true", "yes")


@functools.cache
def client() -> Any:
    signing_client = _new_client()
    signing_client.meta.events.register("before-sign.s3", _accept_charges)
    return signing_client


@functools.cache
def _anonymous_client() -> Any:
    from botocore import UNSIGNED

    return _new_client(signature_version=UNSIGNED)


def _new_client(**options: Any) -> Any:
    import boto3
    from botocore.config import Config

    config = Config(retries={"mode": "standard", "max_attempts": 6}, connect_timeout=10, **options)
    try:
        return boto3.Session().client("s3", config=config)
    except ValueError as error:
        raise ConfigError(f"{error}. Give AWS_ENDPOINT_URL with its http:// or https://.") from None


def _accept_charges(request: Any, **_: Any) -> None:
    """Add the header that a Requester Pays bucket asks for, if the user has agreed to pay."""
    if os.environ.get(_REQUEST_PAYER, "").lower() == "requester":
        request.headers["x-amz-request-payer"] = "requester"


@dataclass(frozen=True, order=True)
class S3Path:
    """An object, or the prefix that stands for a folder. `key` has no slash at either end."""

    bucket: str
    key: str

    def __str__(self) -> str:
        return f"s3://{self.bucket}/{self.key}".removesuffix("/")

    def __truediv__(self, name: str | PurePosixPath) -> "S3Path":
        return S3Path(self.bucket, self._prefix + str(name))

    @property
    def name(self) -> str:
        return posixpath.basename(self.key)

    @property
    def stem(self) -> str:
        return PurePosixPath(self.name).stem

    @property
    def suffix(self) -> str:
        return PurePosixPath(self.name).suffix

    @property
    def parent(self) -> "S3Path":
        return S3Path(self.bucket, posixpath.dirname(self.key))

    def with_name(self, name: str) -> "S3Path":
        return self.parent / name

    def with_suffix(self, suffix: str) -> "S3Path":
        return self.with_name(self.stem + suffix)

    def exists(self) -> bool:
        return self.is_file() or self.is_dir()

    def is_file(self) -> bool:
        try:
            return bool(self.key and self.head())
        except FileNotFoundError:
            return False

    def is_dir(self) -> bool:
        reply = self.request(
            lambda s3: s3.list_objects_v2(Bucket=self.bucket, Prefix=self._prefix, MaxKeys=1)
        )
        return bool(reply.get("Contents"))

    def head(self) -> dict[str, Any]:
        return self.request(lambda s3: s3.head_object(Bucket=self.bucket, Key=self.key))

    def objects(self, *, deep: bool) -> Iterator[dict[str, Any]]:
        """Yield S3's description of each object in this folder, and with `deep` in its subfolders too.

        Each request returns up to a thousand.
        """
        query = {"Bucket": self.bucket, "Prefix": self._prefix, **({} if deep else {"Delimiter": "/"})}
        while True:
            page = self.request(lambda s3: s3.list_objects_v2(**query))
            # Consoles make an empty object for each folder.
            yield from (item for item in page.get("Contents", ()) if not item["Key"].endswith("/"))
            if not page.get("IsTruncated"):
                return
            query["ContinuationToken"] = page["NextContinuationToken"]

    def read_bytes(self) -> bytes:
        """Read the object in one request, so that one which is being replaced comes whole."""
        from botocore.exceptions import BotoCoreError
        from urllib3.exceptions import HTTPError

        def fetch(s3: Any) -> bytes | None:
            body = s3.get_object(Bucket=self.bucket, Key=self.key)["Body"]
            with suppress(BotoCoreError, HTTPError, OSError), closing(body):
                return body.read()
            return None

        if (data := self.request(fetch)) is not None:
            return data
        with self.open("rb") as file:
            return file.read()

    def read_text(self, encoding: str) -> str:
        return self.read_bytes().decode(encoding)

    def open(self, mode: str) -> IO[bytes]:
        assert mode == "rb", "Writes go through store.files.committing."
        return io.BufferedReader(_Download(self), 2**18)

    def upload(self, file: Path, *, first_wins: bool = False) -> None:
        """Upload `file` to this key. With `first_wins`, an object that already exists is left as it is."""

        def send(s3: Any) -> None:
            with file.open("rb") as body:
                if first_wins:
                    s3.put_object(Bucket=self.bucket, Key=self.key, Body=body, IfNoneMatch="*")
                else:
                    s3.upload_fileobj(body, self.bucket, self.key)

        self.request(send, ignored_codes=("PreconditionFailed",))

    def unlink(self, missing_ok: bool = True) -> None:
        self.request(lambda s3: s3.delete_object(Bucket=self.bucket, Key=self.key))

    def remove_tree(self) -> None:
        keys = [{"Key": item["Key"]} for item in self.objects(deep=True)]
        for first in range(0, len(keys), 1000):
            batch = {"Objects": keys[first : first + 1000], "Quiet": True}
            reply = self.request(lambda s3, batch=batch: s3.delete_objects(Bucket=self.bucket, Delete=batch))  # type: ignore[misc]
            # The request succeeds even if no key is deleted.
            if failures := reply.get("Errors"):
                failure = failures[0]
                raise ProprayError(f"{self}: S3 did not delete {failure['Key']} ({failure['Code']}).")

    def request(self, call: Callable[[Any], Any], ignored_codes: tuple[str, ...] = ()) -> Any:
        """Run `call` on the S3 client, with retries. An error whose code is in `ignored_codes` gives None."""
        from botocore.exceptions import BotoCoreError, ClientError, NoCredentialsError

        for attempt in range(1, _ATTEMPTS + 1):
            try:
                return call(_anonymous_client() if is_public(self.bucket) else client())
            except NoCredentialsError:
                raise ConfigError(
                    f"{self}: there are no AWS credentials. Set AWS_PROFILE, or AWS_ACCESS_KEY_ID and "
                    "AWS_SECRET_ACCESS_KEY, or use an instance role. "
                    f"If the bucket is public, set {_PUBLIC_BUCKETS}={self.bucket}."
                ) from None
            except BotoCoreError as error:
                raise ProprayError(f"{self}: {error}. Check the network and AWS_ENDPOINT_URL.") from None
            except ClientError as error:
                code = error.response["Error"].get("Code")
                if code in ignored_codes:
                    return None
                if code not in _RETRY_WITH_NEW_CLIENT or attempt == _ATTEMPTS:
                    raise self._translate_error(code, error) from None
                # A new session reads the credentials again, which something else may have renewed.
                client.cache_clear()
                time.sleep(attempt - 1)

    def _translate_error(self, code: str, error: Exception) -> Exception:
        if code in ("404", "NoSuchKey"):
            return FileNotFoundError(f"{self} does not exist")
        if code == "NoSuchBucket":
            return ConfigError(f"{self}: there is no bucket {self.bucket}. Create it, or check its name.")
        if code in _DENIED and is_public(self.bucket):
            return ConfigError(
                f"{self}: S3 refused an unsigned request ({code}). Unset {_NO_SIGNING}, "
                f"and list in {_PUBLIC_BUCKETS} only the public buckets that you read."
            )
        if code in _DENIED:
            return ConfigError(
                f"{self}: S3 refused the request ({code}). Check the credentials and policy. "
                f"If the bucket is public, set {_PUBLIC_BUCKETS}={self.bucket}. "
                f"If it charges the requester, set {_REQUEST_PAYER}=requester."
            )
        if code == "PreconditionFailed":
            return ProprayError(f"{self} changed while it was being read. Run again.")
        return ProprayError(f"{self}: {error}. Running again resumes.")

    @property
    def _prefix(self) -> str:
        return f"{self.key}/" if self.key else ""


class _Download(io.RawIOBase):
    """A stream of one version of an object. After a seek or a broken connection it requests the rest."""

    def __init__(self, path: S3Path) -> None:
        self._path = path
        self._position = 0
        self._body: Any = None
        head = path.head()
        self._size, self._version = head["ContentLength"], head["ETag"]

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        position = offset + (0, self._position, self._size)[whence]
        if position != self._position:
            self._close_body()
            self._position = position
        return position

    def readinto(self, buffer: Any) -> int:
        from botocore.exceptions import BotoCoreError
        from urllib3.exceptions import HTTPError

        path = self._path
        if self._position >= self._size:
            return 0
        query = {"Bucket": path.bucket, "Key": path.key, "IfMatch": self._version}
        for _ in range(_ATTEMPTS):
            self._body = self._body or path.request(
                lambda s3: s3.get_object(**query, Range=f"bytes={self._position}-")["Body"]
            )
            try:
                data = self._body.read(len(buffer))
            except (BotoCoreError, HTTPError, OSError):
                data = b""
            if data:
                buffer[: len(data)] = data
                self._position += len(data)
                return len(data)
            self._close_body()
        raise ProprayError(f"{path}: the connection keeps breaking. Running again resumes.")

    def close(self) -> None:
        self._close_body()
        super().close()

    def _close_body(self) -> None:
        if self._body is not None:
            self._body.close()
        self._body = None


def arrow_file_system(path: S3Path) -> Any:
    """Return a PyArrow file system for the path's bucket, for libraries that take one.

    A bare `S3FileSystem()` would ignore a custom endpoint.
    """
    from pyarrow.fs import S3FileSystem

    settings = path.request(lambda s3: s3.meta)
    custom = None if settings.endpoint_url.endswith(".amazonaws.com") else settings.endpoint_url
    # Unlike boto3, PyArrow does not follow a bucket to its region.
    region = path.request(lambda s3: s3.head_bucket(Bucket=path.bucket)).get("BucketRegion")
    return S3FileSystem(
        endpoint_override=custom, region=region or settings.region_name, anonymous=is_public(path.bucket)
    )
