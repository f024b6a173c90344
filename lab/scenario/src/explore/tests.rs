use super::Draft;

#[test]
fn a_seed_always_draws_the_same_valid_scenario() {
    for seed in 0..300 {
        let draft = Draft::draw(seed);
        assert_eq!(draft.scenario().unwrap_or_else(|error| panic!("seed {seed}: {error}")).seed, seed);
        assert_eq!(draft, Draft::draw(seed));
        assert_ne!(draft.steps, Draft::draw(seed + 1).steps);
    }
}

#[test]
fn simplifying_always_comes_to_an_end() {
    let mut draft = Draft::draw(1);
    for _ in 0..1000 {
        let Some(simpler) = draft.simpler().pop() else { break };
        draft = simpler;
    }
    assert_eq!(draft.text(), "format = 1\nseed = 1\nsteps = [\n  { do = \"start\" },\n]\n");
}

#[test]
fn every_role_and_every_action_is_drawn() {
    let texts: String = (0..300).map(|seed| Draft::draw(seed).text()).collect();
    let actions = "error delay throttle disconnect lose_reply hold truncate restamp_start one_batch corrupt";
    for action in actions.split(' ') {
        assert!(texts.contains(&format!("action = {action:?}")), "{action}");
    }
    assert!(texts.contains(r#"role = "produce""#) && texts.contains(r#"role = "transact""#));
}
