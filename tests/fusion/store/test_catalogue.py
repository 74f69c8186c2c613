from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import pytest

from hushwire.settings import FleetSettings
from hushwire_fusion.store.catalogue import Catalogue, Conflict
from tests.support.rows import changes, reading, stored


def test_the_config_wins_only_when_it_has_changed(store):
    def start(**settings):
        store.catalogue.configure("barn", FleetSettings(**settings), 0)
        return store.catalogue.fleet("barn")

    start(budget=0.2)
    store.fleet("barn", budget=0.5)
    assert start(budget=0.2).schedule.settings.budget == 0.5
    assert start(budget=0.3).schedule.settings.budget == 0.3
    store.catalogue.retire(store.catalogue.fleet("barn"))
    assert start(budget=0.3).retired
    assert not start(budget=0.4).retired


def test_a_table_of_the_config_changes_only_its_own_keys(store):
    def start(**table):
        settings = store.catalogue.configure("barn", FleetSettings(**table), 0).schedule.settings
        return settings.period_s, settings.unit, settings.alarm_above

    store.fleet("barn", period_s=60, unit="°C")
    assert start() == (60, "°C", None)
    assert start(alarm_above=-15) == (60, "°C", -15)
    assert start(period_s=1) == (1, "°C", None)


def test_settings_that_history_depends_on_cannot_change(store):
    fleet = store.fleet("barn", period_s=60)
    with pytest.raises(Conflict, match="mode and window cannot change"):
        store.fleet("barn", mode="sums", window=1)
    assert store.catalogue.fleets() == [fleet]


def test_a_period_changes_by_put_by_patch_and_by_the_config_and_slots_count_on(store):
    fleet = store.fleet("barn", period_s=1)
    store.catalogue.put("barn", FleetSettings(period_s=60), 100)
    store.catalogue.amend(fleet, {"period_s": 0.5}, 101)
    store.catalogue.configure("barn", FleetSettings(period_s=2), 200)
    changed = store.catalogue.fleet("barn")
    assert changed.id == fleet.id
    assert [(era.start_s, era.period_s) for era in changed.eras] == [(0, 1), (100, 60), (101, 0.5), (200, 2)]
    for old, new in pairwise(changed.eras):
        assert old.time_s(new.first_slot) > new.start_s
    assert changed.schedule.position(200) == changed.eras[-1].first_slot


def test_a_revived_fleet_has_its_clock_and_history(store):
    fleet = store.fleet("barn")
    store.write(fleet, changes({0: [reading(5)]}))
    command = store.catalogue.command(fleet, "open_round", None)
    store.catalogue.retire(fleet)
    assert store.catalogue.fleets() == []
    assert not store.catalogue.is_pending(command)
    assert store.catalogue.put("barn", FleetSettings(), 1e6) == fleet
    assert stored(store.reader, fleet) == {5: 1.25}


def test_a_retired_fleet_makes_way_for_another_kind_and_keeps_its_history(store):
    old = store.fleet("b" * 64)
    store.write(old, changes({0: [reading(5)]}))
    store.catalogue.retire(old)
    new = store.fleet(old.name, mode="sums")
    [retired] = store.catalogue.fleets(retired=True)
    assert retired.name == f"{'b' * 44}.retired-{old.id}"
    assert stored(store.reader, retired) == {5: 1.25}
    assert stored(store.reader, new) == {}


def put_together(catalogue, requests):
    def put(request):
        name, settings = request
        try:
            return catalogue.put(name, FleetSettings(**settings), 0)
        except Conflict:
            return None

    with ThreadPoolExecutor(len(requests)) as threads:
        return [fleet for fleet in threads.map(put, requests) if fleet]


def test_concurrent_puts_make_one_fleet(store):
    made = put_together(store.catalogue, [("barn", {"budget": k / 10}) for k in range(1, 9)])
    assert len(made) == 8
    assert len({fleet.id for fleet in made}) == 1
    assert store.catalogue.fleet("barn") in made


def test_of_concurrent_puts_that_disagree_one_wins(store):
    store.catalogue.retire(store.fleet("barn"))
    made = put_together(store.catalogue, [("barn", {"window": k}) for k in range(2, 10)])
    assert made == store.catalogue.fleets()
    assert len(made) == 1


def test_concurrent_puts_cannot_pass_the_limit(store):
    catalogue = Catalogue(store.engine, most_fleets=3)
    assert len(put_together(catalogue, [(f"f{k}", {}) for k in range(8)])) == 3
    catalogue.retire(catalogue.fleets()[0])
    assert len(put_together(catalogue, [(f"g{k}", {}) for k in range(8)])) == 1


def test_commands_wait_in_order_until_they_are_finished(store):
    fleet = store.fleet()
    first = store.catalogue.command(fleet, "open_round", None)
    store.catalogue.command(fleet, "retire_sensor", "s1")
    waiting = store.writer.commands()
    assert [command[2:] for command in waiting] == [("open_round", None), ("retire_sensor", "s1")]
    store.writer.finish(waiting[0])
    assert store.catalogue.is_pending(first)
    store.writer.commit()
    assert not store.catalogue.is_pending(first)


def test_stored_weights_come_back_whole_with_no_check_of_their_rank(store, monkeypatch):
    settings = FleetSettings(mode="sums", window=2, weights=((1, 2), (3, 4.5)))
    store.catalogue.put("tank", settings, 0)
    monkeypatch.delattr("numpy.linalg.matrix_rank")
    assert store.catalogue.fleet("tank").schedule.settings == settings
