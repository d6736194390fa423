"""One file per annotation format; `registry` lists them."""
