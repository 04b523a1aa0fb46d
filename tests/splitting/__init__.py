"""Tests of --split."""
