"""Every public interface beside its nearest peer, on a small input and one ten times as large."""
