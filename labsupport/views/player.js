// Buttons for a replay's SVG. The browser does the animation, and these only set its clock.
customElements.get("rabbitlab-replay") ||
  customElements.define("rabbitlab-replay", class extends HTMLElement {
    connectedCallback() {
      if (!this.shadowRoot) this.build();
      this.show(this.now);
    }

    build() {
      this.attachShadow({ mode: "open" }).innerHTML = `<style>
        :host { display: block; width: fit-content; max-width: 100% }
        svg { display: block }
        div { display: flex; gap: 6px; align-items: center; margin-top: 6px }
        button { min-width: 4.5em; padding: 3px; font: inherit; cursor: pointer }
        input { flex: 1; min-width: 0 }
        span { min-width: 5.5em; text-align: right }
      </style>${this.dataset.svg}<div><button>Play</button><button>Back</button><button>Step</button>
      <input type="range" min="0" aria-label="Step of the replay"><span></span></div>`;
      const all = (selector) => [...this.shadowRoot.querySelectorAll(selector)];
      const [play, back, step, slider, counter] = all("div > *");
      Object.assign(this, { play, slider, counter, svg: all("svg")[0], captions: all(".caption") });
      const steps = this.captions.length;
      this.now = this.until = slider.max = steps;
      const start = () => (this.now < steps ? this.now : 0);
      play.onclick = () => (this.now < this.until ? this.run(this.now, this.now) : this.run(start(), steps));
      step.onclick = () => this.run(Math.ceil(start()) % steps, (Math.ceil(start()) % steps) + 1);
      back.onclick = () => this.jump(Math.max(Math.ceil(this.now) - 1, 0));
      slider.oninput = () => this.jump(Number(slider.value));
    }

    jump(to) {
      this.run(to, to);
    }

    // Times are counted in steps.
    run(from, until) {
      cancelAnimationFrame(this.frame);
      this.until = until;
      let last = performance.now();
      const advance = (now) => {
        this.show(now);
        if (now < until) this.frame = requestAnimationFrame(() => {
          const seconds = Math.min(-last + (last = performance.now()), 100) / 1000;
          advance(Math.min(now + seconds / this.svg.dataset.stepSeconds, until));
        });
      };
      advance(from);
    }

    show(now) {
      const step = Math.ceil((this.now = now));
      this.svg.pauseAnimations();
      // Just short of a step's end, where the next one's caption has not begun.
      this.svg.setCurrentTime(Math.max(now - 0.01, 0) * this.svg.dataset.stepSeconds);
      this.play.textContent = now < this.until ? "Pause" : "Play";
      this.slider.value = step;
      this.slider.ariaValueText = this.captions[step - 1]?.textContent ?? "The start";
      this.counter.textContent = `${step} of ${this.captions.length}`;
    }
  });
