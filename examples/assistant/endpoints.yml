tracker_store:
  type: dialogx.components.DialogxTrackerStore
  fill_slots: [day, people]  # the form does not ask for these if the user has said them
  store:
    type: SQL
    dialect: sqlite
    db: rasa.db

nlg:
  type: dialogx.components.DialogxNLG

# Only action_search_history needs this: `rasa run actions`.
action_endpoint:
  url: http://127.0.0.1:5055/webhook
