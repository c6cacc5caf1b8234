import { formatNumber, formatShort } from "~/lib/format";
import { locale, t } from "~/lib/i18n";
import { Hint } from "~/ui/button";

interface Point {
  day: string;
  series: string;
  amount: number;
}

const COLOURS = ["#3a9a71", "#4d86d6", "#d9962f", "#b366b5", "#d56657"];
const OTHERS = "#8b938e";
const DAY_MS = 86_400_000;

// The server counts days by UTC.
const dayNames = new Intl.DateTimeFormat(locale, { month: "short", day: "numeric", timeZone: "UTC" });
const nameOf = (day: string) => dayNames.format(new Date(day));
const sum = (points: Point[]) => points.reduce((total, point) => total + point.amount, 0);

/** The next amount whose half is also a round one. */
function roundedUp(amount: number) {
  const unit = 10 ** Math.floor(Math.log10(Math.max(amount, 10)));
  return unit * ([1, 2, 3, 4, 6, 8].find((step) => step * unit >= amount) ?? 10);
}

/** A stacked bar for each of the last days. The legend has every series, and the largest get a colour. */
export function Chart({ points, dayCount }: { points: Point[]; dayCount: number }) {
  const days = Array.from({ length: dayCount }, (_, index) => {
    const day = new Date(Date.now() - (dayCount - 1 - index) * DAY_MS).toISOString().slice(0, 10);
    return { day, own: points.filter((point) => point.day === day) };
  });
  const series = [...new Set(points.map((point) => point.series))]
    .map((name) => ({ name, total: sum(points.filter((point) => point.series === name)) }))
    .sort((a, b) => b.total - a.total)
    .map((one, index) => ({ ...one, colour: COLOURS[index] ?? OTHERS }));
  const top = roundedUp(Math.max(...days.map(({ own }) => sum(own))));
  const summary = (day: string, own: Point[]) =>
    `${nameOf(day)}: ${t("{count} tokens", { count: formatNumber(sum(own)) })}`;

  if (!points.length)
    return <p className="p-12 text-center text-muted">{t("No tokens were used in this time.")}</p>;
  return (
    <div className="p-4 pt-6">
      <div
        role="img"
        aria-label={days.flatMap(({ day, own }) => (own.length ? summary(day, own) : [])).join("; ")}
        className="grid grid-cols-[auto_1fr] gap-x-3 gap-y-2 text-xs text-muted tabular-nums"
      >
        <div className="-my-2 flex flex-col justify-between text-right">
          {[top, top / 2, 0].map((amount) => (
            <span key={amount}>{formatShort(amount)}</span>
          ))}
        </div>
        <div className="relative flex h-44 border-y before:absolute before:inset-x-0 before:top-1/2 before:border-t before:border-line">
          {days.map(({ day, own }) => (
            <Hint key={day} text={summary(day, own)}>
              <div className="relative flex flex-1 flex-col-reverse items-center hover:bg-hover">
                {series.map(({ name, colour }) => {
                  const share = sum(own.filter((point) => point.series === name)) / top;
                  const style = { height: `${share * 100}%`, background: colour };
                  return (
                    share > 0 && (
                      <div key={name} style={style} className="min-h-px w-2/3 max-w-12 last:rounded-t-sm" />
                    )
                  );
                })}
              </div>
            </Hint>
          ))}
        </div>
        <div className="col-start-2 flex justify-between">
          {[days[0], days[dayCount >> 1], days.at(-1)].map(
            (one) => one && <span key={one.day}>{nameOf(one.day)}</span>,
          )}
        </div>
      </div>
      <ul className="mt-4 flex flex-wrap gap-x-6 gap-y-1.5">
        {series.map(({ name, total, colour }) => (
          <li key={name} className="flex min-w-0 items-center gap-2">
            <span className="size-2.5 shrink-0 rounded-sm" style={{ background: colour }} />
            <span className="truncate">{name}</span>
            <span className="text-muted tabular-nums">{formatNumber(total)}</span>
          </li>
        ))}
      </ul>
    </div>
  );
}
