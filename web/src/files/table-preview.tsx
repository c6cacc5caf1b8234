// biome-ignore-all lint/suspicious/noArrayIndexKey: a cell is known only by its place

import papa from "papaparse";
import { useMemo } from "react";
import { t } from "~/lib/i18n";

const MOST_ROWS = 500;
const MOST_COLUMNS = 100;

export function TablePreview({ text }: { text: string }) {
  const [head = [], ...rows] = useMemo(
    () => papa.parse<string[]>(text, { skipEmptyLines: true, preview: MOST_ROWS + 2 }).data,
    [text],
  );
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
      {(rows.length > MOST_ROWS || head.length > MOST_COLUMNS) && (
        <p className="border-t p-3 text-muted">
          {t("Only the start of the table is shown. Download it for the rest.")}
        </p>
      )}
    </>
  );
}
