-- Quarto loads jQuery and require.js from a CDN in each page that has an HTML output. No output here uses them.
function RawBlock(block)
  if block.text:find("cdn.jsdelivr.net/npm/requirejs", 1, true) then
    return {}
  end
end
