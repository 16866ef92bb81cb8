// The browser's side of `Viewport`. Boxes are [top, left, height, width], in the image's pixels.
const MOST_SCALE = 48, SETTLING_MS = 120, PATIENCE_MS = 1500, CLICK_SLACK = 4
const pen = screen.getContext("2d")
const pointers = new Map()
let seen = null  // the middle's y and x, and the screen's pixels for each of the image's
let layers = {}, timer, reminder, travel, isSteered = false

const size = () => [screen.clientHeight, screen.clientWidth]
const fitting = ([, , height, width]) => Math.min(size()[0] / height, size()[1] / width)
const clamp = (value, least, most) => Math.min(Math.max(value, least), most)

function inSight() {
  const [height, width] = size().map((side) => side / seen.scale)
  return [seen.y - height / 2, seen.x - width / 2, height, width]
}

function onScreen([top, left, height, width]) {
  const [y, x] = inSight()
  return [left - x, top - y, width, height].map((length) => length * seen.scale)
}

function under(event) {
  const [top, left] = inSight()
  return [top + event.offsetY / seen.scale, left + event.offsetX / seen.scale]
}

function draw() {
  if (!seen) return
  const [height, width] = size(), {whole, pixels, colours} = layers
  Object.assign(screen, {height: height * devicePixelRatio, width: width * devicePixelRatio})
  pen.scale(devicePixelRatio, devicePixelRatio)
  const paint = (layer) => {
    const place = onScreen(layer.box)
    pen.imageSmoothingEnabled = place[2] < 2 * layer.picture.width
    pen.drawImage(layer.picture, ...place)
  }
  if (whole && whole !== pixels) paint(whole)  // until the pixels of a new sight arrive
  if (pixels?.is_complete) pen.clearRect(...onScreen(pixels.box))
  if (pixels) paint(pixels)
  pen.globalCompositeOperation = "destination-over"
  pen.fillStyle = data.aim.ground
  pen.fillRect(...onScreen(data.aim.extent))
  pen.fillStyle = "#f6f8fa"  // around the image, where chequers would speak of invalid pixels
  pen.beginPath()
  pen.rect(0, 0, 1e5, 1e5)
  pen.rect(...onScreen(data.aim.extent))
  pen.fill("evenodd")
  // The first coat takes some of the image's own hue away, which would falsify that of the legend.
  for (pen.globalCompositeOperation of ["color", "source-over"]) if (colours) paint(colours)
  if (data.mark.length) {
    const [x, y, across, down] = onScreen(data.mark), grown = 2 + Math.max(0, 5 - Math.max(across, down) / 2)
    for (const [strokeStyle, lineWidth] of [["#16161d", 4], ["#fff", 2]]) {
      Object.assign(pen, {strokeStyle, lineWidth})
      pen.strokeRect(x - grown, y - grown, across + 2 * grown, down + 2 * grown)
    }
  }
  zoom.textContent = `${(100 * seen.scale).toFixed(seen.scale < 0.1 ? 1 : 0)}%`
  screen.dataset.sight = inSight().join()
  screen.dataset.mark = data.mark.join()
  const isAnswered = (layer) => layer?.answers === data.looked.count && layer?.turn === data.turn
  screen.ariaBusy = Boolean(timer) || !(isAnswered(pixels) && isAnswered(colours) && colours.is_last)
}

function look(y, x, scale, byUser) {
  const {extent} = data.aim, fit = fitting(extent)
  scale = clamp(scale, Math.min(fit, 1) / 2, Math.max(fit, MOST_SCALE))
  seen = {y: clamp(y, 0, extent[2]), x: clamp(x, 0, extent[3]), scale}
  isSteered = byUser
  clearTimeout(timer)
  clearTimeout(reminder)
  timer = setTimeout(tell, byUser ? SETTLING_MS : 0)
  draw()
}

// The server takes a new turn as soon as it hears. In Jupyter, a new view's first message can go unanswered.
function tell() {
  const turn = data.turn, image = data.aim.image, count = (data.looked.count ?? 0) + 1
  timer = null
  data.looked = {image, box: inSight(), scale: seen.scale, by_user: isSteered, count}
  reminder = setTimeout(() => screen.isConnected && data.turn === turn && tell(), PATIENCE_MS)
}

function show([top, left, height, width], byUser) {
  look(top + height / 2, left + width / 2, fitting([top, left, height, width]), byUser)
}

function zoomBy(factor, [y, x] = [seen.y, seen.x]) {
  const before = seen
  look(seen.y, seen.x, seen.scale * factor, true)
  const kept = before.scale / seen.scale  // so that the point stays where it is
  look(y + (before.y - y) * kept, x + (before.x - x) * kept, seen.scale, true)
}

const pan = (down, across) => look(seen.y + down / seen.scale, seen.x + across / seen.scale, seen.scale, true)
const pick = ([y, x]) => data.clicked = [Math.floor(y), Math.floor(x), (data.clicked[2] ?? 0) + 1]

state.draw = draw
state.aim = () => {
  if (!data.aim.box || !screen.clientWidth || !screen.clientHeight) return
  layers = Object.fromEntries(Object.entries(layers).filter(([, layer]) => layer.image === data.aim.image))
  show(data.aim.box, false)
}
state.receive = (name) => {
  const layer = {...data[name], picture: new Image()}
  if (!layer.url) return
  layer.picture.onload = () => {
    if (layer.url !== data[name].url || layer.image !== data.aim.image) return
    layers[name] = layer
    if (name === "pixels" && layer.is_whole) layers.whole = layer
    draw()
  }
  layer.picture.src = layer.url
}

const whenShown = (act) => (event) => seen && act(event)
screen.addEventListener("wheel", whenShown((event) => {
  event.preventDefault()
  zoomBy(2 ** (-event.deltaY / (event.deltaMode ? 8 : 240)), under(event))
}), {passive: false})
screen.onpointerdown = whenShown((event) => {
  if (event.button) return
  screen.setPointerCapture(event.pointerId)
  travel = pointers.size ? Infinity : 0
  pointers.set(event.pointerId, event)
})
screen.onpointermove = (event) => {
  const last = pointers.get(event.pointerId)
  if (!last) return
  const [down, across] = [last.clientY - event.clientY, last.clientX - event.clientX]
  if ((travel = Math.max(travel, Math.hypot(down, across))) < CLICK_SLACK) return
  pointers.set(event.pointerId, event)
  pan(down / pointers.size, across / pointers.size)
  const other = [...pointers.values()].find((each) => each !== event)
  const reach = (from) => Math.hypot(from.clientY - other.clientY, from.clientX - other.clientX) || 1
  if (other) zoomBy(reach(event) / reach(last))
}
screen.onpointerup = (event) => pointers.delete(event.pointerId) && travel < CLICK_SLACK && pick(under(event))
screen.onpointercancel = (event) => pointers.delete(event.pointerId)

const keys = {
  ArrowUp: () => pan(-80, 0), ArrowDown: () => pan(80, 0), ArrowLeft: () => pan(0, -80), ArrowRight: () => pan(0, 80),
  "+": () => zoomBy(2), "=": () => zoomBy(2), "-": () => zoomBy(1 / 2),
  0: () => show(data.aim.extent, true), 1: () => zoomBy(1 / seen.scale), Enter: () => pick([seen.y, seen.x]),
}
screen.onkeydown = whenShown((event) => {
  if (!keys[event.key] || event.ctrlKey || event.metaKey || event.altKey) return
  event.preventDefault()
  event.stopPropagation()  // JupyterLab has its own use for these
  keys[event.key]()
})
for (const [button, key] of [[nearer, "+"], [farther, "-"], [fit, "0"], [zoom, "1"]]) {
  button.onclick = whenShown(keys[key])
}

new ResizeObserver(() => {
  if (!isSteered) state.aim()
  else if (screen.clientWidth) look(seen.y, seen.x, seen.scale, true)
}).observe(screen)
