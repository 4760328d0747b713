groups:
  - name: ranlake
    rules:
      - alert: RanlakeNotRunning
        expr: time() - ranlake_last_success_timestamp_seconds > 3 * 3600 or absent(ranlake_last_success_timestamp_seconds)
        labels: { severity: critical }
        annotations: { summary: No run has succeeded for three hours. }
      - alert: RanlakeInboxDown
        expr: ranlake_inbox_up == 0
        for: 1h
        labels: { severity: critical }
        annotations: { summary: "The inbox {{ $labels.inbox }} cannot be read; `ranlake status` says why." }
      - alert: RanlakeSpecRefused
        expr: ranlake_last_exit_code == 78
        labels: { severity: critical }
        annotations: { summary: "The spec is wrong or does not fit the lake; `ranlake spec check` says why." }
      - alert: RanlakeRejectedData
        expr: ranlake_last_run_outcome{outcome="rejected_data"} == 1
        keep_firing_for: 6h
        labels: { severity: warning }
        annotations: { summary: "A run rejected data; `ranlake status` says why." }
      - alert: RanlakeFilesStale
        expr: ranlake_stale_files > 0
        labels: { severity: warning }
        annotations: { summary: "Files could not be read again; `ranlake status` says what to do." }
      - alert: RanlakeDataStale
        expr: time() - ranlake_newest_data_timestamp_seconds > 4 * 3600
        labels: { severity: critical }
        annotations: { summary: The newest period started over four hours ago. }
      - alert: RanlakeStationsMissing
        expr: ranlake_stations{state="missing"} / ignoring (state) ranlake_stations{state="expected"} > 0.05
        for: 2h
        labels: { severity: warning }
        annotations: { summary: Over 5% of the stations are missing from the newest hour. }
      - alert: RanlakeAnalysisFailing
        expr: ranlake_analysis_failing == 1
        labels: { severity: warning }
        annotations: { summary: "{{ $labels.name }} cannot be computed; `ranlake status` says why." }
      - alert: RanlakeAnalysisBehind
        expr: ranlake_analysis_behind_hours > 0 unless delta(ranlake_analysis_behind_hours[3h]) < 0
        for: 3h
        labels: { severity: warning }
        annotations: { summary: "Roll-ups, completeness or alerts are behind, and are not catching up." }
