// The map of the rows, on D3's scales, axes and zoom. Dots go on a 2D canvas, which needs no GPU.
// `data` is made by explorer.py. `onHover` and `onPick` are given a dot's number, or -1.
function makeMap(plot, data, onHover, onPick) {
  const canvas = plot.querySelector("canvas");
  const svg = d3.select(plot).select("svg");
  const [xAxis, yAxis, marks] = ["axis", "axis", "marks"].map((c) => svg.append("g").attr("class", c));
  const baseX = d3.scaleLinear(), baseY = d3.scaleLinear();
  let x = baseX, y = baseY, box, width, height, view = d3.zoomIdentity, isWaiting = false;
  let shown = { layers: [], tags: [], ringed: -1 };

  const zoom = d3.zoom()
    .scaleExtent([data.leastZoom, 1e5])
    // Until the map is zoomed, one finger scrolls the page.
    .filter((event) => !event.button && (!event.touches || event.touches.length > 1 || view.k !== 1))
    .on("zoom", (event) => {
      view = event.transform;
      plot.dataset.zoom = view.k;
      onHover(-1);
      redraw();
    });
  svg.call(zoom)
    .on("pointermove", (event) => {
      if (event.pointerType === "mouse" && !event.buttons) onHover(nearest(event, 12), d3.pointer(event));
    })
    .on("pointerleave", () => onHover(-1))
    .on("click", (event) => onPick(nearest(event, 20)));

  function resize() {
    if (plot.clientWidth === width && plot.clientHeight === height) return;
    [width, height] = [plot.clientWidth, plot.clientHeight];
    const left = data.axes[1] ? 14 + 6.5 * data.tickLength : 0, bottom = data.axes[0] ? 22 : 0;
    box = { left, right: width, top: 0, bottom: height - bottom };
    let spans = data.frame.map(([low, high]) => (high - low) * 1.1);
    if (data.keepsShape) {
      const sides = [box.right - box.left, box.bottom];
      spans = sides.map((side) => side * Math.max(spans[0] / sides[0], spans[1] / sides[1]));
    }
    const [across, up] = data.frame.map(([low, high], j) => [-1, 1].map((s) => (low + high + s * spans[j]) / 2));
    baseX.domain(across).range([box.left, box.right]);
    baseY.domain(up).range([box.bottom, box.top]);
    const ratio = Math.max(2, devicePixelRatio);  // sharp in print too
    [canvas.width, canvas.height] = [width * ratio, height * ratio];
    svg.attr("viewBox", `0 0 ${width} ${height}`);
    const corners = [[box.left, box.top], [box.right, box.bottom]];
    const reach = 1 / data.leastZoom - 1;
    zoom.extent(corners).translateExtent(corners.map(([a, b], j) => [a + (2 * j - 1) * reach * width, b + (2 * j - 1) * reach * height]));
    svg.call(zoom.transform, d3.zoomIdentity);
    draw();
  }

  // A dot's place is kept as an offset from `data.origin`, in steps of `data.step`.
  function placer(scale, j) {
    const values = j ? data.y : data.x, start = scale(data.origin[j]);
    const slope = (scale(data.origin[j] + 1e6 * data.step[j]) - start) / 1e6;
    return (dot) => start + slope * values[dot];
  }

  const isInside = (a, b) => a >= box.left && a <= box.right && b >= box.top && b <= box.bottom;

  function nearest(event, reach) {
    const [a, b] = d3.pointer(event, svg.node()), px = placer(x, 0), py = placer(y, 1);
    let found = -1, least = reach ** 2;
    for (const { dots, isFaint } of shown.layers) {
      for (const dot of dots) {
        const distance = (px(dot) - a) ** 2 + (py(dot) - b) ** 2 + (isFaint ? 16 : 0);
        if (distance <= least) [found, least] = [dot, distance];
      }
    }
    return found;
  }

  function redraw() {
    if (!isWaiting) requestAnimationFrame(() => { isWaiting = false; draw(); });
    isWaiting = true;
  }

  function draw() {
    [x, y] = [view.rescaleX(baseX), view.rescaleY(baseY)];
    const px = placer(x, 0), py = placer(y, 1), pen = canvas.getContext("2d");
    const ratio = canvas.width / width;
    pen.setTransform(ratio, 0, 0, ratio, 0, 0);
    pen.clearRect(0, 0, width, height);
    const usual = data.dot * 0.75 * Math.sqrt(width / 680) * Math.max(view.k, 1) ** 0.4;
    const radius = Math.min(usual, 5);
    for (const { colour, dots, isFaint } of shown.layers) {
      const r = isFaint || !shown.isFew ? radius : Math.max(radius, 2.5);
      pen.fillStyle = colour;
      pen.globalAlpha = isFaint ? 1 : 0.85;
      for (const dot of dots) {
        const a = px(dot), b = py(dot);
        if (!isInside(a, b)) continue;
        if (r < 1.6) {  // too small to look square, and much quicker
          pen.fillRect(a - 0.9 * r, b - 0.9 * r, 1.8 * r, 1.8 * r);
        } else {
          pen.beginPath();
          pen.arc(a, b, r, 0, 2 * Math.PI);
          pen.fill();
        }
      }
    }
    if (data.axes[0]) {
      xAxis.attr("transform", `translate(0,${box.bottom})`).call(ticks(d3.axisBottom, x, width / 120));
    }
    if (data.axes[1]) {
      yAxis.attr("transform", `translate(${box.left},0)`).call(ticks(d3.axisLeft, y, height / 80));
    }
    drawMarks(px, py, pen);
  }

  // Ticks at the very ends would be cut off.
  function ticks(side, scale, count) {
    const [start, end] = scale.range(), margin = side === d3.axisLeft ? 8 : 30;
    const fits = (value) => Math.min(Math.abs(scale(value) - start), Math.abs(scale(value) - end)) > margin;
    return side(scale).ticks(count).tickValues(scale.ticks(count).filter(fits)).tickSizeOuter(0);
  }

  // Tags come largest first, and one that would cover another waits for a closer zoom.
  function drawMarks(px, py, pen) {
    const placed = [], most = width * height / 7000;
    pen.font = "bold 12px system-ui, sans-serif";
    for (const { text, dot } of shown.tags) {
      if (!isInside(px(dot), py(dot))) continue;
      // A tag stands above its dot, so that it does not hide a tight cluster.
      const half = 3 + pen.measureText(text).width / 2, b = Math.max(py(dot) - 13, 9);
      const a = Math.max(box.left + half, Math.min(px(dot), box.right - half));
      const isFree = (other) => Math.abs(other.a - a) > other.half + half || Math.abs(other.b - b) > 16;
      if (placed.every(isFree) && placed.push({ a, b, half, text }) >= most) break;
    }
    marks.selectAll("*").remove();
    marks.selectAll("text").data(placed).join("text").attr("class", "tag")
      .attr("x", (t) => t.a).attr("y", (t) => t.b).attr("dy", "0.35em").text((t) => t.text);
    if (shown.ringed >= 0 && isInside(px(shown.ringed), py(shown.ringed))) {
      marks.append("circle").attr("r", 8).attr("cx", px(shown.ringed)).attr("cy", py(shown.ringed));
    }
  }

  // Zoom to the middle 96% of some dots.
  function zoomTo(dots) {
    if (!dots.length) return;
    const [[a0, a1], [b0, b1]] = [placer(baseX, 0), placer(baseY, 1)].map((place) => {
      const sorted = Float64Array.from(dots, place).sort(), tail = Math.floor(0.02 * sorted.length);
      return [sorted[tail], sorted.at(-1 - tail)];
    });
    const share = Math.max((a1 - a0) / (box.right - box.left), (b1 - b0) / box.bottom);
    svg.call(zoom.scaleTo, share ? Math.max(0.6 / share, 1) : 20);
    svg.call(zoom.translateTo, (a0 + a1) / 2, (b0 + b1) / 2);
  }

  resize();
  new ResizeObserver(resize).observe(plot);
  return {
    show(next) { shown = next; draw(); },
    zoomBy: (factor) => svg.call(zoom.scaleBy, factor),
    reset: () => svg.call(zoom.transform, d3.zoomIdentity),
    zoomTo,
  };
}
