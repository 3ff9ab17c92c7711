// The users of each interval as bars, over the forecast's mean and its 5% to 95% interval.

import type { HourCount } from "../api/messages";
import { formatCount, formatNumber, HOUR, MINUTE, parseTime } from "../format";
import { getAreaFormatter } from "../state/areas";

const [WIDTH, HEIGHT, LEFT, TOP, BOTTOM] = [380, 130, 30, 8, 112];
const MAX_TIME_LABELS = 4;
const MIN_BAR_COUNT = 12;

interface CountChartProps {
  counts: HourCount[];
  area: string;
  /** Whether `counts` are those of a wide event's topic, which has no forecast. */
  isTopic?: boolean;
}

export function CountChart({ counts, area, isTopic }: CountChartProps) {
  const formatter = getAreaFormatter(area);
  const bars = counts.map((count) => ({ ...count, time: parseTime(count.start_time) ?? 0 }));
  const start = bars[0]?.time ?? 0;
  const step = isTopic ? (parseTime(counts[0]?.end_time) ?? 0) - start : HOUR;
  const end = Math.max((bars.at(-1)?.time ?? 0) + step, start + MIN_BAR_COUNT * step);
  const maxUsers = Math.ceil(
    Math.max(2, ...bars.flatMap((bar) => [bar.users ?? 0, bar.high_users ?? 0])),
  );
  const barWidth = ((WIDTH - LEFT) * step) / (end - start);
  const toX = (time: number) => LEFT + ((time - start) / step) * barWidth;
  const toY = (users = 0) => BOTTOM - ((BOTTOM - TOP) * users) / maxUsers;
  const labelStep = Math.ceil(Math.max(bars.length, MIN_BAR_COUNT) / MAX_TIME_LABELS);

  const period = step === HOUR ? "hour" : formatCount(step / MINUTE, "minute");
  const forecastNote = bars.some((bar) => bar.expected_users !== undefined)
    ? "The line is the forecast, and the band its usual range."
    : "There was too little history for a forecast.";

  function describeBar({ time, users, expected_users: expected }: (typeof bars)[number]) {
    const observed = users === undefined ? "not counted" : formatCount(users, "user");
    const forecast = expected === undefined ? "" : `, ${formatNumber(expected)} expected`;
    return `${formatter.formatDateTime(time)}: ${observed}${forecast}`;
  }

  return (
    <figure class="chart">
      <svg viewBox={`0 0 ${WIDTH} ${HEIGHT}`} role="img" aria-label={`Users in each ${period}`}>
        {[0, maxUsers].map((users) => (
          <g key={users}>
            <path class="axis" d={`M${LEFT} ${toY(users)}H${WIDTH}`} />
            <text x={LEFT - 5} y={toY(users) + 3} text-anchor="end">
              {formatNumber(users)}
            </text>
          </g>
        ))}
        {bars.map((bar, index) => {
          const { users, low_users: low, high_users: high, expected_users: expected } = bar;
          const x = toX(bar.time);
          const drawBar = (name: string, top: number, bottom: number, inset = 0) => (
            <rect
              class={name}
              x={x + inset * barWidth}
              width={barWidth * (1 - 2 * inset)}
              y={toY(top)}
              height={toY(bottom) - toY(top)}
            />
          );
          return (
            <g key={bar.time}>
              <title>{describeBar(bar)}</title>
              {drawBar(users === undefined ? "outage" : "background", maxUsers, 0)}
              {high !== undefined && drawBar("interval", high, low ?? 0)}
              {users !== undefined &&
                drawBar(isTopic || users > (high ?? Infinity) ? "above" : "users", users, 0, 0.2)}
              {expected !== undefined && (
                <path class="expected" d={`M${x} ${toY(expected)}h${barWidth}`} />
              )}
              {index % labelStep === 0 && x < WIDTH - 50 && (
                <text x={x} y={HEIGHT - 3}>
                  {formatter.formatDate(bar.time).slice(0, 3)} {formatter.formatClock(bar.time)}
                </text>
              )}
            </g>
          );
        })}
      </svg>
      <figcaption class="facts">
        Bars are users in each {period}. {!isTopic && forecastNote}
      </figcaption>
    </figure>
  );
}
