"""From a reader's labels to pages: find the images, build each page, group them into books."""
