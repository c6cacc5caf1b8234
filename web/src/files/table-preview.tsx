// biome-ignore-all lint/suspicious/noArrayIndexKey: a cell is known only by its place

import clsx from "clsx";
import papa from "papaparse";
import { useMemo, useState } from "react";
import { t } from "~/lib/i18n";
import type { SheetOut } from "~/lib/schemas";
import { Segments } from "~/ui/form";
import { Scroller } from "~/ui/scroller";

const MOST_ROWS = 500;
const MOST_COLUMNS = 100;

/** The parser's own limit would count blank lines too. */
export function firstRows(text: string, count: number) {
  const rows: string[][] = [];
  papa.parse<string[]>(text, {
    skipEmptyLines: "greedy",
    step({ data }, parser) {
      if (rows.push(data) === count) parser.abort();
    },
  });
  return rows;
}

export function TablePreview({ text }: { text: string }) {
  const [head = [], ...rows] = useMemo(() => firstRows(text, MOST_ROWS + 2), [text]);
  return (
    <>
      <table className="table-plain tabular-nums">
        <thead className="sticky top-0 bg-side">
          <tr>
            {head.slice(0, MOST_COLUMNS).map((cell, column) => (
              <th key={column}>{cell}</th>
            ))}
          </tr>
        </thead>
        <tbody>
          {rows.slice(0, MOST_ROWS).map((cells, row) => (
            <tr key={row}>
              {cells.slice(0, MOST_COLUMNS).map((cell, column) => (
                <td key={column}>{cell}</td>
              ))}
            </tr>
          ))}
        </tbody>
      </table>
      {(rows.length > MOST_ROWS || [head, ...rows].some((cells) => cells.length > MOST_COLUMNS)) && (
        <CutNotice />
      )}
    </>
  );
}

function CutNotice() {
  return (
    <p className="border-t p-3 text-muted">
      {t("Only the start of the table is shown. Download it for the rest.")}
    </p>
  );
}

const lettersOf = (column: number): string =>
  (column < 26 ? "" : lettersOf(Math.floor(column / 26) - 1)) + String.fromCharCode(65 + (column % 26));

const EDGE = "border bg-side px-2 py-1 text-center text-xs font-normal text-muted";

export function SheetsPreview({ sheets }: { sheets: SheetOut[] }) {
  const [name, choose] = useState<string>();
  const sheet =
    sheets.find((each) => each.name === name) ?? sheets.find((each) => !each.is_hidden) ?? sheets[0];
  if (!sheet) return null;
  const labelOf = ({ name, is_hidden }: SheetOut) => (is_hidden ? t("{name} (hidden)", { name }) : name);
  return (
    <>
      <Scroller key={sheet.name} className="grow border-t">
        <table className="tabular-nums">
          <thead className="sticky top-0">
            <tr>
              <td className={EDGE} />
              {sheet.rows[0]?.cells.map((_, column) => (
                <th key={column} scope="col" className={clsx(EDGE, "min-w-16")}>
                  {lettersOf(column)}
                </th>
              ))}
            </tr>
          </thead>
          <tbody>
            {sheet.rows.map(({ number, cells }) => (
              <tr key={number}>
                <th scope="row" className={EDGE}>
                  {number}
                </th>
                {cells.map((cell, column) => (
                  <td
                    key={column}
                    className={clsx("border px-2 py-1 align-top", /^-?\d/.test(cell) && "text-right")}
                  >
                    <div className="inline-block w-max max-w-sm text-left whitespace-pre-wrap">{cell}</div>
                  </td>
                ))}
              </tr>
            ))}
          </tbody>
        </table>
        {sheet.remarks.length > 0 && (
          <p className="p-3 text-muted">
            {t("This sheet has charts, pictures or other parts that the grid does not show.")}
          </p>
        )}
        {sheet.is_cut && <CutNotice />}
      </Scroller>
      <div className="shrink-0 overflow-x-auto border-t px-3 py-2 text-xs">
        <Segments
          label={t("Sheet")}
          // By place, since an object would sort names such as "2025".
          options={Object.fromEntries(sheets.map((each, place) => [place, labelOf(each)]))}
          value={String(sheets.indexOf(sheet))}
          onChange={(place) => choose(sheets[Number(place)]?.name)}
        />
      </div>
    </>
  );
}
