import queue
import threading

from timbrel.scanning.scanner import Scanner, ScanSettings


def test_a_stopped_scanner_stores_no_more_changes(music_directory):
    for number in range(300):  # three batches
        (music_directory / str(number)).mkdir()
    batches, may_return = queue.SimpleQueue(), threading.Event()

    def store_changes(batch):
        batches.put((batch, threading.current_thread()))
        may_return.wait(60)

    settings = ScanSettings([bytes(music_directory)], b"/state", [], 0, 60, watch=False)
    scanner = Scanner(settings, dict, store_changes, lambda: None)
    scanner.start()
    queued_batch, thread = batches.get(timeout=60)
    assert queued_batch
    scanner.stop()
    assert not queued_batch
    may_return.set()
    thread.join(60)
    assert batches.empty()
    assert scanner.scan_count == 0
