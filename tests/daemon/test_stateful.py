"""A random sequence of events leaves the daemon in the state that simple models predict."""

from user_simulation import UserSimulation


def test_user_data_matches_the_models_after_every_type_of_event():
    with UserSimulation(seed=0, song_count=4) as simulation:
        simulation.run_random_events({simulation.set_label: 1}, 8)
        for process_event in (
            simulation.create_backup,
            simulation.kill_daemon,
            simulation.move_library,
            simulation.restore_backup,
            simulation.replace_state,
        ):
            events = [*simulation.file_events, *simulation.data_events]
            simulation.rng.shuffle(events)
            for index, event in enumerate(events):
                simulation.run_event(event)
                if index % 6 == 5:
                    simulation.verify_state()
            simulation.run_event(process_event)
            simulation.verify_state(with_files=True)
        simulation.library.make_all_songs_visible()
        simulation.verify_state(with_files=True)

        all_events = simulation.file_events | simulation.data_events | simulation.process_events
        assert simulation.event_counts.keys() == {event.__name__ for event in all_events}
