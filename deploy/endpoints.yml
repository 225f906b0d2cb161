# The example assistant's endpoints under compose.yml.
tracker_store:
  type: dialogx.components.DialogxTrackerStore
  server: ${DIALOGX_SERVER}
  fill_slots: [day, people]
  store:
    type: SQL
    url: ${DIALOGX_DB}

nlg:
  type: dialogx.components.DialogxNLG
