"""What a file is, by its first bytes, and which names are known to be neither a page nor a book."""

import posixpath
import re

HEAD_BYTES = 512

_SIGNATURES = {
    "JPEG": rb"\xff\xd8\xff",
    "PNG": rb"\x89PNG\r\n",
    "WEBP": rb"RIFF....WEBP",
    "AVIF": rb"....ftyp(....){0,8}?avi[fs]",
    "HEIF": rb"....ftyp(hei[cxms]|hev[cxms]|mif1|msf1)",
    "TIFF": rb"II[*+]\0|MM\0[*+]",
    "BMP": rb"BM.{12}[\x0c-\x7c]\0\0\0",
    "GIF": rb"GIF8[79]a",
    "JPEG2000": rb"\0\0\0\x0cjP  \r\n|\xff\x4f\xff\x51",
    "JXL": rb"\xff\x0a|\0\0\0\x0cJXL \r\n",
    "PDF": rb"(\xef\xbb\xbf)?\s*%PDF-",
    "ZIP": rb"PK(\x03\x04|\x05\x06|\x07\x08)",
    "RAR": rb"Rar!\x1a\x07\0",
    "RAR5": rb"Rar!\x1a\x07\x01",
    "7ZIP": rb"7z\xbc\xaf\x27\x1c",
    "TAR": rb".{257}ustar(\0|  \0)|\x1f\x8b\x08|BZh[1-9]1AY|\xfd7zXZ\0",  # plain or compressed
}
_PATTERNS = {kind: re.compile(signature, re.DOTALL) for kind, signature in _SIGNATURES.items()}
IMAGE_KINDS = ("JPEG", "PNG", "WEBP", "AVIF", "HEIF", "TIFF", "BMP", "GIF", "JPEG2000", "JXL")
"""By their names in Pillow."""
ARCHIVE_KINDS = ("ZIP", "RAR", "RAR5", "7ZIP", "TAR")

IMAGE_SUFFIXES = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".webp", ".avif", ".heic", ".heif", ".hif", ".tif", ".tiff"),
    *(".bmp", ".gif", ".jp2", ".j2k", ".jpf", ".jpx", ".jxl"),
)
BOOK_SUFFIXES = (
    *(".zip", ".cbz", ".rar", ".cbr", ".7z", ".cb7", ".cbt", ".tar", ".tgz", ".tar.gz", ".tar.bz2", ".tar.xz"),
    *(".epub", ".pdf", ".mobi", ".azw", ".azw3", ".kfx", ".djvu", ".cba", ".ace", ".lzh"),
)
DRAWING_SUFFIXES = (".svg", ".svgz", ".eps", ".kra", ".ora")
"""Pages that aren't read here, though their first bytes are those of text or of an archive."""
ZIPPED_CLUTTER_SUFFIXES = (
    *(".pt", ".pth", ".ckpt", ".npz", ".keras", ".whl", ".jar"),
    *(".docx", ".xlsx", ".pptx", ".odt", ".ods", ".odp", ".numbers"),
)
_CLUTTER_SUFFIXES = {
    *ZIPPED_CLUTTER_SUFFIXES,
    *(".txt", ".nfo", ".diz", ".md", ".rtf", ".doc", ".xls", ".csv", ".tsv", ".log", ".ini", ".url", ".lnk", ".webloc"),
    *(".xml", ".json", ".jsonl", ".yaml", ".yml", ".toml", ".acbf", ".mokuro", ".names", ".xmp", ".aae"),
    *(".html", ".htm", ".xhtml", ".css", ".js", ".opf", ".ncx", ".ttf", ".otf", ".woff", ".woff2", ".ico"),
    *(".sfv", ".md5", ".par2", ".torrent", ".db", ".sqlite", ".sqlite3", ".cache", ".lock"),
    *(".py", ".pyc", ".so", ".dll", ".npy", ".pkl", ".onnx", ".tflite", ".safetensors", ".wandb"),
    *(".mp3", ".m4a", ".wav", ".ogg", ".flac", ".mp4", ".mov", ".mkv", ".webm"),
}
_LITTER = re.compile(
    r"\._.*|\.DS_Store|__MACOSX|\.AppleDouble|\.Spotlight-V100|\.fseventsd|\.TemporaryItems|Icon\r|"
    r"Thumbs\.db|desktop\.ini|\$RECYCLE\.BIN|System Volume Information|lost\+found|\.Trash(es|-\d+)?|\.trashed-.*|"
    r"@eaDir|\.@__thumb|\.thumbnails|\.thumbs|\.yacreaderlibrary|\.caltrash|\.stversions|\.snapshots?|"
    r"\.git|\.hg|\.svn|\.dvc|\.idea|\.vscode|\.venv|\.cache|\.\w+_cache|\.ipynb_checkpoints|__pycache__|"
    r"events\.out\.tfevents\..*|\.komatrain-.*|\.partial-.*",
    re.IGNORECASE | re.DOTALL,
)


def kind_of(head: bytes) -> str | None:
    return next((kind for kind, pattern in _PATTERNS.items() if pattern.match(head)), None)


def is_litter(name: str) -> bool:
    """A file or folder that file managers and other tools leave behind. It isn't even opened."""
    return _LITTER.fullmatch(name) is not None


def is_clutter(name: str, head: bytes) -> bool:
    """Whether a file of no known kind can be passed over without a word. `head` is empty if it can't be read."""
    lowered = name.lower()
    if lowered.endswith((*IMAGE_SUFFIXES, *BOOK_SUFFIXES, *DRAWING_SUFFIXES)):
        return False
    is_text = bool(head) and not re.search(rb"[\0-\x08\x0e-\x19]", head)
    return is_text or lowered.startswith(".") or posixpath.splitext(lowered)[1] in _CLUTTER_SUFFIXES
