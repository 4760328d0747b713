-- One query on each line. Each is asked in UTC and in a zone with summer time.

-- As Grafana writes them
select floor(extract(epoch from ts) / 3600) * 3600 as "time", avg(att) from cell where ts between '2026-03-28T21:00:00Z' and '2026-03-29T12:00:00.5Z' group by 1 order by 1
select extract(epoch from ts) as "time", station as metric, att from cell order by 1, 2
select ts as "time", 100 * succ / nullif(att, 0) as rate from cell where station in ('SubNetwork=1,MeContext=A') order by ts
select distinct station as __text, station as __value from cell order by 1
select date_bin('6 hours', ts, timestamptz '2026-01-01 00:00+00'), sum(att) from cell group by 1 order by 1
select ts, att - lag(att) over (partition by station order by ts) from cell order by ts
select count(*) from cell where ts > to_timestamp(1774742400) and ts < now()
select to_timestamp(1774742400), current_date = now()::date

-- As Superset writes them
select date_trunc('day', ts) as __timestamp, sum(att) as "SUM(att)" from public.cell group by date_trunc('day', ts) order by "SUM(att)" desc limit 10000
select date_trunc('week', ts), date_trunc('month', ts), date_trunc('hour', ts) from cell order by ts
select count(*) from cell where ts >= to_timestamp('2026-03-29 00:30:00.000000', 'YYYY-MM-DD HH24:MI:SS.US')
select count(*) from cell where date >= to_date('2026-03-29', 'YYYY-MM-DD')
select station, count(distinct att), min(succ), max(succ) from (select * from cell) as virtual_table group by station order by 1 limit 1 offset 1
select count(*) from cell where lower(station) like '%=a' or station ilike '%B''S'

-- Times
select ts::date, ts::time, ts::timestamp, ts::text from cell order by 3
select extract(hour from ts), extract(dow from ts), extract(isodow from ts), extract(doy from ts), extract(week from ts) from cell order by ts
select count(*) from cell where ts >= '2026-03-29 00:00:00'
select count(*) from cell where ts >= '2026-03-29'
select count(*) from cell where ts >= date '2026-03-30'
select count(*) from cell where ts >= timestamp '2026-03-29 03:00'
select count(*) from cell where ts < timestamptz '2026-03-29 03:00'
select count(*) from cell where ts::date = '2026-03-29' and ts::date = date
select date::timestamptz, date::timestamp, date + 1 from cell order by ts
select ts at time zone 'Asia/Tokyo', (ts at time zone 'UTC')::date from cell order by ts
select timestamp '2026-03-29 12:00' at time zone 'America/New_York'
select ts + interval '1 day', ts - interval '3 hours' from cell order by ts
select max(ts) - min(ts), extract(epoch from max(ts) - min(ts)), max(date) - min(date) from cell
select to_char(ts, 'YYYY-MM-DD HH24:MI'), to_char(ts, 'Dy DD Mon "at" HH12 AM'), to_char(date, 'IYYY-IW FMMonth') from cell order by ts
select date_trunc('month', date)::date, extract(day from date) from cell order by ts
select hour from generate_series(timestamptz '2026-03-29 00:00:00+00', timestamptz '2026-03-29 02:00:00+00', interval '1 hour') as hours(hour)

-- Numbers
select 7 / 2, -7 / 2, 7 % -2, 7 / 2.0, 2 ^ 3, period / 60, att / 4 from cell order by ts
select succ::int, round(succ), (succ / 3)::bigint, 2.5::int, round(2.5) from cell order by ts
select round(succ::numeric), round((att / 3)::numeric, 2), trunc(succ), ceil(succ), abs(-succ) from cell order by ts
select log(att + 1), ln(att + 1), sqrt(att), power(att, 2), exp(1), sign(att - 3) from cell order by ts
select stddev(att), variance(att), avg(period), sum(period), corr(att, succ), count(succ) from cell
select percentile_cont(0.5) within group (order by att), percentile_cont(0.9) within group (order by succ) from cell
select greatest(att, succ), least(att, succ), coalesce(succ, 0), nullif(att, 7) from cell order by ts
select case when att > 0 then succ / att end from cell order by ts
select width_bucket(att, 0, 10, 5), count(*) from cell group by 1 order by 1
select count(*) from cell where att = '3' or att > '9' or period = '0900'

-- Text
select station || ':' || att, concat(object, succ), att::text, (att * 1e15)::text from cell order by ts
select split_part(station, '=', 3), substring(station from 14 for 9), left(station, -2), position(',' in station), length(station) from cell order by ts
select regexp_replace(station, '[A-Z]', '_'), regexp_replace(station, '(\w)=', '\1:', 'g'), station ~* 'context=a$' from cell order by ts
select string_agg(distinct station, '; ' order by station), array_agg(att order by ts) from cell
select upper(station), initcap(object), lpad(period::text, 5, '0'), trim(both 'S' from station), replace(station, '1', '') from cell order by ts

-- Intervals, and the types of operands
select count(*) filter (where timestamptz '2026-03-30 10:00Z' - ts > interval '1 day'), interval '1 day' > interval '25 hours' from cell
select count(*) from cell where timestamptz '2026-03-30 10:00Z' - ts between interval '20 hours' and interval '1 day'
select extract(hour from timestamptz '2026-04-05 10:00Z' - ts) as h, extract(minute from timestamptz '2026-04-05 10:00Z' - ts) as m, extract(epoch from timestamptz '2026-04-05 10:00Z' - ts) as s from cell order by ts
select count(*) filter (where ts >= date + interval '9 hours'), min(date + interval '9 hours') from cell
select sum(period) / 86400, 100 * sum(case when att > 4 then 1 else 0 end) / count(*), count(*) / 4 from cell
select date_bin('1 day', ts, '2026-01-01') from cell order by ts
select '2026-03-02 23:00:00-05'::date as day, '2026-03-02 23:00-05'::timestamp as time, -2 ^ 2 as square
select extract(second from timestamp '2026-03-02 08:00:01.5'), max(period * 2 - 1) from cell

-- Subqueries, joins and windows
select (select sum(b.att) from cell b where b.station = a.station) from cell a order by a.ts
select (select max(cell.att) from cell) as most
select att / (select max(att) from cell), (select count(*) from cell b where b.att = a.succ) from cell a order by ts
select count(*) from cell a where exists (select 1 from cell b where b.station = a.station and b.att > a.att)
select count(*) from cell where att + 0.5 not in (select succ from cell)
select count(*) from cell where station = any('{"SubNetwork=1,MeContext=A",other}') and att <> all(array[0, 3])
select att = any(array[7, null]), att > any(array[8, 9]) from cell order by ts
select a.ts, b.att from cell a left join cell b on b.ts = a.ts + interval '135 minutes' order by 1
with ranked as (select station, att, rank() over (partition by station order by att desc) as place from cell) select * from ranked where place <= 2 order by 1, 3
select avg(att) over (order by ts rows between 2 preceding and current row), sum(att) over (order by date), ntile(3) over (order by ts) from cell order by ts
select distinct on (station) station, att from cell order by station, ts desc
select station, count(*) filter (where att > 4), bool_or(succ is null) from cell group by rollup (station) order by 1
select succ from cell order by succ desc, ts
select att from cell except select att from cell where att > 3 union all select 99 order by 1

-- Refused
select (select att from cell)
select succ / att from cell
select to_char(att, '990.0') from cell
select to_char(ts, 'Month') from cell
select ts at time zone 'CET' from cell
select att >= all(select att from cell) from cell
select json_agg(att) from cell
select count(*) from cell where object similar to '%1'
select station from cell except all select station from cell where att > 3
select count(*) from cell tablesample bernoulli(0)
select station::varchar(5) from cell
select generate_series(1, 3)
select to_char(max(ts) - min(ts), 'HH24:MI') from cell
select regexp_replace(station, 'A', '$1') from cell
select count(*) from cell a where exists (select count(*) from cell b where b.station = a.station)
select 300::smallint * 300::smallint
