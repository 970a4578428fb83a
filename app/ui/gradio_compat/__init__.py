"""Workarounds for Gradio's bugs and missing options.

Tests in `tests/unit/app/ui/gradio_compat` and `tests/e2e/test_gradio_workarounds.py` assert the behavior that is worked
around. If one fails after a Gradio upgrade, delete its workaround.
"""
