"""Fetch a public file once, and check it."""

import os
from pathlib import Path

from recbole_hyper.errors import UserError
from recbole_hyper.log import logger

MIRROR_VARIABLE = "RECBOLE_HYPER_MIRROR"


def downloaded(base_url: str, remote_path: str, checksum: str, path: Path) -> Path:
    """`path`, which lies in a data set's folder, once it holds that file."""
    import pooch

    url, name = f"{os.environ.get(MIRROR_VARIABLE, base_url).rstrip('/')}/{remote_path}", path.parent.name
    if path.is_file():
        # Checked here because pooch would overwrite a file that differs.
        algorithm, _, digest = checksum.partition(":")
        if pooch.file_hash(str(path), algorithm) != digest:
            raise UserError(f"{path} does not have the checksum of {url}. Move it away, or replace it.")
        return path
    logger.info("Downloading %s from %s", name, url)
    level = pooch.get_logger().level
    pooch.get_logger().setLevel("WARNING")
    try:
        pooch.retrieve(url, checksum, path.name, path.parent, downloader=pooch.HTTPDownloader(timeout=30))
    except OSError as error:
        raise UserError(
            f"{name} is not in {path.parent.parent}, and downloading it failed ({type(error).__name__}). "
            f"Fetch {url} on another machine and put it at {path}, or correct --data_path."
        ) from None
    except ValueError:
        raise UserError(
            f"The download from {url} does not have the expected checksum, and was discarded."
        ) from None
    finally:
        pooch.get_logger().setLevel(level)
    return path
