"""Reading documents: text, Markdown, HTML, PDF and DOCX files, and folders of them."""
