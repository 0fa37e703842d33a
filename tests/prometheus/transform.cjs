// Reads {frames, transformations} as JSON, and prints the rows of the table that Grafana would draw.
globalThis.window = { location: { href: "" } }; // the package expects a browser
const grafana = require("@grafana/data");

grafana.standardTransformersRegistry.setInit(() =>
  [...new Set(Object.values(grafana.standardTransformers))].map((transformation) => ({
    id: transformation.id,
    name: transformation.name,
    transformation,
  })),
);

const { frames, transformations } = JSON.parse(require("fs").readFileSync(0, "utf8"));
grafana.transformDataFrame(transformations, frames.map(grafana.toDataFrame)).subscribe(([table]) => {
  const headings = table.fields.map((field) => grafana.getFieldDisplayName(field, table));
  const rows = table.fields[0].values.map((_, row) => table.fields.map(({ values }) => values[row]));
  console.log(JSON.stringify([headings, ...rows]));
});
