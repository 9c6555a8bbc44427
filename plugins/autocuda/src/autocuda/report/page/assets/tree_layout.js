// Where the tree's parts go. Each version has a column, in the ledger's order, and each line a lane.

const SPECK = 6; // between the marks of attempts, which sit beside the version that they were made on
const STACK = { branch: 8, side: 2 }; // how many of them stand in one column
const MARGIN = 24;

// The branch and the side versions, each with its attempts. A page that is full may lack some parents.
function growTree() {
  const nodes = new Map();
  let head = null;
  for (const trial of trials) {
    const parent = trial.commit ? head : nodes.get(trial.parent);
    if (!parent && !trial.commit) continue;
    const node = { trial, parent, merged: nodes.get(trial.merges), column: nodes.size, attempts: [] };
    if (!trial.commit && !trial.aside) {
      parent.attempts.push(node);
      continue;
    }
    nodes.set(trial.trial, node);
    if (trial.commit) head = node;
    // A side line goes on with its latest child, so that the others can leave it where they begin.
    if (parent && (trial.commit || !parent.trial.commit)) parent.next = node;
  }
  return [...nodes.values()];
}

// A line stands for its last version until the next, so a late child leaves it just before that one.
const forkColumn = ({ parent, column }) => Math.min(column, parent.next?.column ?? column);

// The branch has lane 0, and a side line the first that is free below its parent's. Returns how many.
function assignLanes(nodes) {
  const ends = [Infinity]; // for each lane, the last column that is taken
  const firsts = nodes.filter((node) => node.parent?.next !== node);
  for (const first of firsts) {
    let lane = first.parent ? first.parent.lane + 1 : 0;
    while (lane && ends[lane] >= forkColumn(first) - 1) lane++;
    for (let node = first; node; node = node.next) {
      node.lane = lane;
      if (lane) ends[lane] = node.column;
    }
  }
  return ends.length;
}

const stackOf = (node) => (node.lane ? STACK.side : STACK.branch);
const attemptsWidth = (node) => Math.ceil(node.attempts.length / stackOf(node)) * SPECK;

// Gives each node its `x` and `y`, and each that begins a line the `fork` where it leaves its parent's.
function layOutTree(room) {
  const nodes = growTree();
  const lanes = assignLanes(nodes);
  const folded = nodes.reduce((sum, node) => sum + attemptsWidth(node), 0);
  const free = room - 2 * MARGIN;
  const unfolded = view.attempts ?? folded + 16 * nodes.length <= free;
  const spare = (free - (unfolded ? folded : 0)) / nodes.length;
  const pitch = Math.min(Math.max(spare, unfolded ? 16 : 2), 110);
  const laneHeight = unfolded ? 28 : Math.min(Math.max(360 / lanes, 6), pitch < 8 ? 14 : 24);
  const tallest = nodes.reduce((most, node) => Math.max(most, node.lane ? 0 : node.attempts.length), 0);
  const top = 30 + (unfolded ? Math.min(tallest, STACK.branch) * SPECK : 0);
  let x = MARGIN;
  for (const node of nodes) {
    Object.assign(node, { x: Math.round(x * 10) / 10, y: top + Math.round(node.lane * laneHeight) });
    x += pitch + (unfolded ? attemptsWidth(node) : 0);
    node.attempts.forEach((attempt, i) => {
      attempt.x = node.x + 8 + Math.floor(i / stackOf(node)) * SPECK;
      attempt.y = node.y - 9 - (i % stackOf(node)) * SPECK;
    });
  }
  const bend = Math.min(pitch * 0.6, 24);
  for (const node of nodes) if (node.parent && node.parent.next !== node) node.fork = nodes[forkColumn(node)].x - bend;
  return {
    nodes, unfolded, room, bend, top, end: x,
    crowded: pitch < 8,
    width: Math.max(Math.floor(x + MARGIN), room),
    height: top + (lanes - 1) * laneHeight + 14,
  };
}
